# Generated from crates/model by `UPDATE_GENERATED=1 cargo test -p switchyard-crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: routes.switchyard.dev
spec:
  group: switchyard.dev
  names:
    categories:
    - switchyard
    kind: Route
    listKind: RouteList
    plural: routes
    shortNames:
    - syroute
    singular: route
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.sources
      name: Sources
      type: string
    - jsonPath: .spec.destinations
      name: Destinations
      type: string
    - jsonPath: .status.securityMode
      name: Security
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
        description: Carries every message from any of its sources to each of its destinations.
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
            description: The desired state.
            properties:
              allowEcho:
                description: Also deliver to the endpoint that the message came from.
                type: boolean
              allowGatewayDecryption:
                description: >-
                  Whether sealed messages may be opened into it. By default, as the node's
                  settings say, which is yes.
                type: boolean
              allowRevisit:
                description: >-
                  Carry a message that has been this way before. Only the hop limit then ends a
                  loop.
                type: boolean
              commands:
                description: >-
                  The commands that the backbone answers in this route's chats. `link` includes
                  `/unlink`.
                items:
                  enum:
                  - help
                  - status
                  - who
                  - routes
                  - link
                  type: string
                maxItems: 5
                type: array
              defaultAction:
                description: >-
                  With `deny`, a message passes only if a Policy with the action `allow` matches
                  it.
                enum:
                - allow
                - deny
                type: string
              destinations:
                description: Endpoints that each get a copy, without wildcards.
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
                maxItems: 256
                type: array
                x-kubernetes-validations:
                - message: the list is empty; add an endpoint, such as mqtt:chat
                  rule: size(self) > 0
              identityMode:
                description: "How a destination sees the sender: `pseudonymous`, the default, as an alias such as `MESH-7F21`; `anonymous`, as the network alone; `linked`, by the name of a verified link if there is one."
                enum:
                - linked
                - pseudonymous
                - anonymous
                type: string
              match:
                description: Carries only the messages that meet these criteria.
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
              nativeMetadata:
                description: The keys of native metadata that may cross. No others do.
                items:
                  maxLength: 64
                  type: string
                maxItems: 32
                type: array
              origins:
                description: >-
                  The only nodes whose messages peers may send into it. A `sealed` route opens
                  none but theirs.
                items:
                  maxLength: 128
                  type: string
                  x-kubernetes-validations:
                  - message: "this is not a node id; write rf: and 64 hex digits"
                    rule: self.matches(r'^(?i)rf:[0-9a-f]{64}$')
                maxItems: 1024
                type: array
              policies:
                description: Policies that must be in force. Until they all are, its messages are held.
                items:
                  maxLength: 253
                  type: string
                maxItems: 32
                type: array
              priority:
                description: >-
                  Replaces the priority that the message came with. `emergency` here needs no
                  other grant.
                enum:
                - emergency
                - high
                - normal
                - bulk
                - background
                type: string
              receipts:
                description: >-
                  Asks for a receipt for each message that it seals, and gives one for each that
                  asks and that it opens. A receipt shows the nodes on the way when the far one is
                  up.
                type: boolean
              render:
                description: How the text is laid out for a destination.
                properties:
                  maxChars:
                    description: Cuts the body to this many characters. 0 is off; otherwise at least 16.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the limit leaves no room for a message; use at least 16, or 0 for no limit
                      rule: self == 0 || self >= 16
                  tag:
                    description: "`alias`, the default, starts the text with a line that names the sender. `none` leaves it out."
                    enum:
                    - alias
                    - none
                    type: string
                type: object
              sealedKey:
                description: If `sealedTo` is a RelayFabric node, its X25519 public key as 64 hex digits.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: this is not an X25519 public key; write 64 hex digits
                  rule: self.matches(r'^[0-9A-Fa-f]{64}$')
              sealedRoute:
                description: >-
                  The only route of that node that may open it. By default, any that lists this
                  node in `origins`.
                maxLength: 253
                type: string
              sealedTo:
                description: >-
                  The node, as `rf:` and 64 hex digits, that alone can open what a `sealed` route
                  sends.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: "this is not a node id; write rf: and 64 hex digits"
                  rule: self.matches(r'^(?i)rf:[0-9a-f]{64}$')
              securityMode:
                description: >-
                  What it sends to peers, and the least that it takes from them. In `gateway`,
                  the default, every node on the way sees the text. In `signed`, none may stand in
                  for the origin. In `sealed`, only the last can read it.
                enum:
                - gateway
                - signed
                - sealed
                - native
                type: string
              serviceTrust:
                description: >-
                  The least that a peer must be trusted to be chosen for a `fed:@<service>`. By
                  default, `verified`.
                enum:
                - blocked
                - unknown
                - seen
                - verified
                - trusted
                type: string
                x-kubernetes-validations:
                - message: no message crosses to such a peer; use verified or trusted
                  rule: self in ['verified', 'trusted']
              sources:
                description: >-
                  Endpoints to take messages from, such as `mqtt:chat`. A level `+` stands for
                  any one level, and a last `#` for all that remain. A route that only peers send
                  into needs none.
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
                  - message: "fed: cannot be a source; remove it, and list this route in the peer's ingressRoutes"
                    rule: "!self.startsWith('fed:')"
                maxItems: 256
                type: array
              template:
                description: "Lays out the text in place of `render.tag`, such as `{sender}: {body}`. The other placeholders are `{network}`, `{route}`, `{type}` and `{time}`."
                maxLength: 256
                type: string
                x-kubernetes-validations:
                - message: "the template has no {body}; write it like \"{sender}: {body}\""
                  rule: self.contains('{body}')
              trust:
                description: How far each part of the route is trusted, for Policies to match.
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
            required:
            - destinations
            type: object
            x-kubernetes-validations:
            - message: with this securityMode nothing is sealed; set it to sealed, or remove sealedTo
              rule: "!has(self.sealedTo) || has(self.securityMode) && self.securityMode == 'sealed'"
            - message: >-
                the route does not say which node it seals to; set sealedTo, or remove
                sealedRoute and sealedKey
              rule: has(self.sealedTo) || !(has(self.sealedRoute) || has(self.sealedKey))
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
              securityMode:
                description: >-
                  The mode of the version in force. In `gateway`, the backbone can read its
                  messages.
                enum:
                - gateway
                - signed
                - sealed
                - native
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
