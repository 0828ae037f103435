# Generated from crates/model by `UPDATE_GENERATED=1 cargo test -p switchyard-crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: policies.switchyard.dev
spec:
  group: switchyard.dev
  names:
    categories:
    - switchyard
    kind: Policy
    listKind: PolicyList
    plural: policies
    shortNames:
    - sypolicy
    singular: policy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.rules.action
      name: Action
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
        description: >-
          Decides whether and how a message may pass. Every Policy that matches applies,
          and a denial wins.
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
            description: >-
              Decides whether and how a message may pass. Every Policy that matches applies,
              and a denial wins.
            properties:
              match:
                description: The messages that it applies to. By default, all.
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
              onlyWhereNamed:
                description: Applies only on the Routes that list it in `policies`, and not on every Route.
                type: boolean
              rules:
                description: What happens to them.
                minProperties: 1
                properties:
                  action:
                    description: "`deny` dead-letters the message, `drop` discards it, and `queue` holds it for as long as it matches. `allow` passes it on a Route whose `defaultAction` is `deny`. Without an action, only the other rules apply."
                    enum:
                    - allow
                    - deny
                    - drop
                    - queue
                    type: string
                  attachments:
                    description: "`reject` replaces each attachment by a note. By default, `allow`."
                    enum:
                    - allow
                    - reject
                    type: string
                  dropTypes:
                    description: Denies messages of these types.
                    items:
                      maxLength: 64
                      type: string
                    maxItems: 256
                    type: array
                  identityMode:
                    description: Shows the sender no more openly than this, whatever the Route allows.
                    enum:
                    - linked
                    - pseudonymous
                    - anonymous
                    type: string
                  location:
                    description: How much of a position crosses.
                    enum:
                    - exact
                    - rounded
                    - region
                    - strip
                    type: string
                  maxAttachmentBytes:
                    description: Replaces a larger attachment by a note.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  maxParts:
                    description: >-
                      Splits a longer text into up to this many numbered parts before it cuts any. By
                      default, 1.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the number of parts is out of range; use 1 to 16
                      rule: self >= 1 && self <= 16
                  maxPayloadBytes:
                    description: Cuts the text to this many bytes, the sender's tag included.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the limit leaves no room for a message; use at least 32
                      rule: self >= 32
                  mirror:
                    description: Delivers to these endpoints as well as the destination.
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
                      - message: a destination cannot hold a wildcard; name one endpoint
                        rule: "!self.matches(r'^[^:]*:(.*/)?[+#](/|$)')"
                      - message: >-
                          this names neither a route of a peer nor a service; write fed:<peer>/<route>,
                          or fed:@<service>
                        rule: "!self.startsWith('fed:') || self.matches(r'^fed:(@[^/]+$|[^@/]+/[^@])')"
                    maxItems: 16
                    type: array
                  presence:
                    description: Whether messages of the type `presence` cross. By default they do not.
                    enum:
                    - allow
                    - drop
                    type: string
                  rateLimit:
                    description: Refuses what is over this rate. All the messages that match share it.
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
                  redirect:
                    description: Delivers to these endpoints instead of the destination.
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
                      - message: a destination cannot hold a wildcard; name one endpoint
                        rule: "!self.matches(r'^[^:]*:(.*/)?[+#](/|$)')"
                      - message: >-
                          this names neither a route of a peer nor a service; write fed:<peer>/<route>,
                          or fed:@<service>
                        rule: "!self.startsWith('fed:') || self.matches(r'^fed:(@[^/]+$|[^@/]+/[^@])')"
                    maxItems: 16
                    type: array
                  requireEncryption:
                    description: Denies a message unless its adapter or peer vouches that it was encrypted.
                    type: boolean
                  requireSignature:
                    description: Denies a message unless its adapter or peer vouches that it was signed.
                    type: boolean
                  stripMetadata:
                    description: Lets no native metadata cross, whatever the Route allows.
                    type: boolean
                  template:
                    description: Lays out the text, in place of the Route's template.
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: "the template has no {body}; write it like \"{sender}: {body}\""
                      rule: self.contains('{body}')
                  timestampPrecision:
                    description: Rounds the message's times down to a multiple of this, such as `5m`.
                    maxLength: 64
                    minimum: 0
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: >-
                        this is not a length of time of up to ten years; write it like 500ms, 30s, 10m,
                        24h or 7d
                      rule: "type(self) == int ? self <= 315619200 : self.matches(r'^ *([0-9]+ *|([0-9][0-9. ]*[nuµmshdwy][a-z]* *)+)$')"
                type: object
                x-kubernetes-validations:
                - message: >-
                    a message that is denied or dropped cannot be redirected or mirrored; remove
                    action or the targets
                  rule: "!has(self.action) || !(self.action in ['deny', 'drop']) || !(has(self.redirect) && size(self.redirect) > 0 || has(self.mirror) && size(self.mirror) > 0)"
              unless:
                description: The messages that it does not apply to, although they match.
                minProperties: 1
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
            required:
            - rules
            type: object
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
