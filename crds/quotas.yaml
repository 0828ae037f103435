# Generated from crates/model by `UPDATE_GENERATED=1 cargo test -p switchyard-crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: quotas.switchyard.dev
spec:
  group: switchyard.dev
  names:
    categories:
    - switchyard
    kind: Quota
    listKind: QuotaList
    plural: quotas
    shortNames:
    - syquota
    singular: quota
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.per
      name: Per
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Limits traffic and storage, for the cluster as a whole.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                maxLength: 253
                type: string
            type: object
          spec:
            description: Limits traffic and storage, for the cluster as a whole.
            properties:
              egress:
                description: Rates of sending. A delivery that is over any of them waits.
                items:
                  properties:
                    bytes:
                      description: Bytes in each period.
                      minimum: 0
                      type: integer
                      x-kubernetes-validations:
                      - message: the rate allows nothing; use 1 or more, or remove it
                        rule: self > 0
                    messages:
                      description: Messages in each period.
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                      x-kubernetes-validations:
                      - message: the rate allows nothing; use 1 or more, or remove it
                        rule: self > 0
                    period:
                      description: The period, such as `1h`. By default, a minute.
                      maxLength: 64
                      maximum: 315619200
                      minimum: 1
                      pattern: ^ *([0-9]+ *|([0-9][0-9. ]*[nuµmshdwy][a-z]* *)+)$
                      x-kubernetes-int-or-string: true
                  type: object
                  x-kubernetes-validations:
                  - message: the rate limits nothing; set messages or bytes
                    rule: has(self.messages) || has(self.bytes)
                maxItems: 4
                type: array
              exemptEmergency:
                description: >-
                  Lets an emergency pass the `egress` rates, and count against them. Without it
                  they are hard limits.
                type: boolean
              grantEmergency:
                description: >-
                  Lets these messages claim the priority `emergency`. Without a grant, they get
                  `high`.
                type: boolean
              ingress:
                description: Rates of arrival. A message that is over any of them is refused.
                items:
                  properties:
                    bytes:
                      description: Bytes in each period.
                      minimum: 0
                      type: integer
                      x-kubernetes-validations:
                      - message: the rate allows nothing; use 1 or more, or remove it
                        rule: self > 0
                    messages:
                      description: Messages in each period.
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                      x-kubernetes-validations:
                      - message: the rate allows nothing; use 1 or more, or remove it
                        rule: self > 0
                    period:
                      description: The period, such as `1h`. By default, a minute.
                      maxLength: 64
                      maximum: 315619200
                      minimum: 1
                      pattern: ^ *([0-9]+ *|([0-9][0-9. ]*[nuµmshdwy][a-z]* *)+)$
                      x-kubernetes-int-or-string: true
                  type: object
                  x-kubernetes-validations:
                  - message: the rate limits nothing; set messages or bytes
                    rule: has(self.messages) || has(self.bytes)
                maxItems: 4
                type: array
              match:
                description: The messages that count. By default, all.
                properties:
                  adaptersDown:
                    description: Adapters that are not attached, or whose network is down.
                    items:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          this is not a name; use up to 63 letters, digits, '-', '_' and '.', starting
                          with a letter or a digit
                        rule: self.matches(r'^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$')
                    maxItems: 256
                    type: array
                  adaptersUp:
                    description: Adapters that are attached, with their network up.
                    items:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          this is not a name; use up to 63 letters, digits, '-', '_' and '.', starting
                          with a letter or a digit
                        rule: self.matches(r'^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$')
                    maxItems: 256
                    type: array
                  content:
                    description: What its content is like.
                    items:
                      enum:
                      - binary
                      - malformed-unicode
                      - dangerous-command
                      type: string
                    maxItems: 3
                    type: array
                  destinationProtocols:
                    description: Protocols that it goes to.
                    items:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          this is not a name; use up to 63 letters, digits, '-', '_' and '.', starting
                          with a letter or a digit
                        rule: self.matches(r'^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$')
                    maxItems: 256
                    type: array
                  destinations:
                    description: Endpoints that it goes to, with wildcards.
                    items:
                      maxLength: 1088
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          this is not an endpoint; write it as <adapter>:<name>, like mqtt:chat, with no
                          control characters
                        rule: self.matches(r'^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}:\P{Cc}+$')
                      - message: the name after the colon is too long; use up to 1024 bytes
                        rule: size(bytes(self)) - self.indexOf(':') - 1 <= 1024
                      - message: the wildcard '#' must be the last level; write it like mqtt:chat/#
                        rule: "!self.matches(r'^[^:]*:(.*/)?#/')"
                    maxItems: 256
                    type: array
                  maxBytes:
                    description: The greatest size of its text and attachments together.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  metadata:
                    description: Tests of its content or radio metadata, all of which must hold.
                    items:
                      properties:
                        equals:
                          description: The text that it must be.
                          maxLength: 1024
                          type: string
                        key:
                          description: The value's key, such as `rssi`.
                          maxLength: 64
                          type: string
                        max:
                          description: The greatest number that it may be.
                          type: number
                        min:
                          description: The least number that it may be.
                          type: number
                      required:
                      - key
                      type: object
                      x-kubernetes-validations:
                      - message: a value is tested as text or as a number; keep equals, or min and max
                        rule: "!has(self.equals) || !(has(self.min) || has(self.max))"
                      - message: min is over max, so nothing matches; swap them
                        rule: "!has(self.min) || !has(self.max) || self.min <= self.max"
                    maxItems: 16
                    type: array
                  minBytes:
                    description: The least size of its text and attachments together.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  priorities:
                    description: Its priority.
                    items:
                      enum:
                      - emergency
                      - high
                      - normal
                      - bulk
                      - background
                      type: string
                    maxItems: 5
                    type: array
                  pseudonyms:
                    description: Aliases of its sender, such as `MESH-7F21`.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 256
                    type: array
                  routes:
                    description: Routes that carry it.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 256
                    type: array
                  routesDown:
                    description: Routes that are not.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 256
                    type: array
                  routesUp:
                    description: Routes that are in force, with the adapter of every destination up.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 256
                    type: array
                  securityModes:
                    description: The security mode that it travels in.
                    items:
                      enum:
                      - gateway
                      - signed
                      - sealed
                      - native
                      type: string
                    maxItems: 4
                    type: array
                  senders:
                    description: Native identities of its sender.
                    items:
                      maxLength: 1024
                      type: string
                    maxItems: 256
                    type: array
                  sourceProtocols:
                    description: >-
                      Protocols that it came from, such as `meshtastic`. An adapter's own name serves
                      too.
                    items:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          this is not a name; use up to 63 letters, digits, '-', '_' and '.', starting
                          with a letter or a digit
                        rule: self.matches(r'^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$')
                    maxItems: 256
                    type: array
                  sources:
                    description: Endpoints that it came from, with wildcards. `mqtt:#` is a whole adapter.
                    items:
                      maxLength: 1088
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          this is not an endpoint; write it as <adapter>:<name>, like mqtt:chat, with no
                          control characters
                        rule: self.matches(r'^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}:\P{Cc}+$')
                      - message: the name after the colon is too long; use up to 1024 bytes
                        rule: size(bytes(self)) - self.indexOf(':') - 1 <= 1024
                      - message: the wildcard '#' must be the last level; write it like mqtt:chat/#
                        rule: "!self.matches(r'^[^:]*:(.*/)?#/')"
                    maxItems: 256
                    type: array
                  text:
                    description: A regular expression to find in its text. A sealed message never matches.
                    maxLength: 1024
                    type: string
                  timeOfDay:
                    description: When it arrives.
                    properties:
                      from:
                        description: When it starts, such as `22:00`.
                        maxLength: 16
                        type: string
                        x-kubernetes-validations:
                        - message: this is not a time of day; write it like "06:30" or "22:00"
                          rule: self.matches(r'^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$')
                      timeZone:
                        description: An IANA time zone, such as `America/Los_Angeles`. By default, UTC.
                        maxLength: 64
                        type: string
                      until:
                        description: When it ends, such as `06:30`.
                        maxLength: 16
                        type: string
                        x-kubernetes-validations:
                        - message: this is not a time of day; write it like "06:30" or "22:00"
                          rule: self.matches(r'^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$')
                    required:
                    - from
                    - until
                    type: object
                    x-kubernetes-validations:
                    - message: it ends when it starts; give another time, or remove both for the whole day
                      rule: self.from != self.until
                  trust:
                    description: The trust domains that its route declares.
                    properties:
                      destination:
                        description: The networks that messages go to.
                        enum:
                        - trusted
                        - untrusted
                        - external
                        type: string
                      gateway:
                        description: This backbone.
                        enum:
                        - trusted
                        - untrusted
                        - external
                        type: string
                      ingress:
                        description: The networks that messages come from.
                        enum:
                        - trusted
                        - untrusted
                        - external
                        type: string
                    type: object
                  types:
                    description: Its type, such as `text` or `telemetry`, in any case.
                    items:
                      maxLength: 64
                      type: string
                    maxItems: 256
                    type: array
                type: object
                x-kubernetes-validations:
                - message: minBytes is over maxBytes, so nothing matches; swap them
                  rule: "!has(self.minBytes) || !has(self.maxBytes) || self.minBytes <= self.maxBytes"
              maxQueued:
                description: >-
                  Deliveries that may be owed at once. Beyond it, the least urgent and newest is
                  dead-lettered.
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: the cap is out of range; use 1 to 1125899906842624
                  rule: self >= 1 && self <= 1125899906842624
              maxStoredBytes:
                description: >-
                  Bytes of attachments that the whole store may hold. Beyond it, an attachment is
                  replaced by a note.
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: the cap is out of range; use 1 to 1125899906842624
                  rule: self >= 1 && self <= 1125899906842624
              per:
                description: >-
                  Gives each combination of these an allowance of its own. By default, all share
                  one.
                items:
                  enum:
                  - adapter
                  - route
                  - endpoint
                  - sender
                  - pseudonym
                  - type
                  type: string
                maxItems: 6
                type: array
            type: object
            x-kubernetes-validations:
            - message: >-
                the quota does nothing; set ingress, egress, maxQueued, maxStoredBytes or
                grantEmergency
              rule: >-
                has(self.ingress) || has(self.egress) || has(self.maxQueued) ||
                has(self.maxStoredBytes) || has(self.grantEmergency)
            - message: there is no egress rate to exempt an emergency from; remove exemptEmergency
              rule: "!has(self.exemptEmergency) || !self.exemptEmergency || has(self.egress)"
            - message: >-
                a queue is counted only by its route and its destination; move maxQueued to a
                quota of its own
              rule: "!has(self.maxQueued) || !has(self.per) || self.per.all(key, key in ['route', 'adapter', 'endpoint'])"
            - message: >-
                an attachment is stored once for all routes and senders; move maxStoredBytes to
                a quota of its own
              rule: "!has(self.maxStoredBytes) || !has(self.per) || size(self.per) == 0"
          status:
            description: What the operator last found.
            properties:
              conditions:
                description: Accepted, ResolvedRefs, Programmed, and Ready, which sums them up.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      maxLength: 64
                      type: string
                    message:
                      description: Why, and what to do about it.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The metadata.generation that this describes.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: Why, as one word for programs.
                      maxLength: 1024
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What the condition is about.
                      maxLength: 316
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The metadata.generation that this describes.
                format: int64
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
