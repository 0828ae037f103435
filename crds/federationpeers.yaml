# Generated from crates/model by `UPDATE_GENERATED=1 cargo test -p switchyard-crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: federationpeers.switchyard.dev
spec:
  group: switchyard.dev
  names:
    categories:
    - switchyard
    kind: FederationPeer
    listKind: FederationPeerList
    plural: federationpeers
    shortNames:
    - sypeer
    singular: federationpeer
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.trust
      name: Trust
      type: string
    - jsonPath: .status.connected
      name: Connected
      type: boolean
    - jsonPath: .status.lastSeen
      name: Last seen
      type: string
    - jsonPath: .status.backlog
      name: Backlog
      type: integer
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
          Another backbone or an edge site, and what may cross to and from it. Its
          endpoints are `fed:<name>/<route>`.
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
              Another backbone or an edge site, and what may cross to and from it. Its
              endpoints are `fed:<name>/<route>`.
            properties:
              acceptRate:
                description: >-
                  What it may send here. It keeps the rest until there is room. A `trusted`
                  peer's emergencies are not counted.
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
              addresses:
                description: "Where to dial it: `host:port` for QUIC and else Noise, or `quic://host:port` or `noise://host:port` for one of them. Without any, the peer dials."
                items:
                  maxLength: 268
                  type: string
                  x-kubernetes-validations:
                  - message: >-
                      this is not a host and a port; write it like relay.example.org:4433, with
                      quic:// or noise:// for one of them
                    rule: >-
                      self.matches(r'^(?i)((quic|udp|noise|tcp)://)?([a-z0-9][a-z0-9_.-]*|\[[0-9a-f:.]+\]):[1-9][0-9]{0,4}/?$')
                maxItems: 16
                type: array
              egressRoutes:
                description: >-
                  The Routes that may send to it. By default, any that names it or a service that
                  it offers.
                items:
                  maxLength: 253
                  type: string
                maxItems: 256
                type: array
              identityExposure:
                description: "`full` shows it native identities. By default, `pseudonymous`."
                enum:
                - pseudonymous
                - full
                type: string
              ingressRoutes:
                description: The Routes that it may send into. By default, none.
                items:
                  maxLength: 253
                  type: string
                maxItems: 256
                type: array
              mailDomains:
                description: The domains of mail handles that it answers for. No other peer may list them.
                items:
                  maxLength: 253
                  type: string
                  x-kubernetes-validations:
                  - message: >-
                      this is not a name; use lower-case letters, digits, '-' and '.', starting and
                      ending with a letter or a digit
                    rule: >-
                      self.matches(r'^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                maxItems: 64
                type: array
              maxHops:
                description: >-
                  A message that crosses, either way, must have crossed fewer links than this,
                  that one included. By default, 4.
                maximum: 4294967295
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: the number of hops is out of range; use 2 to 32
                  rule: self >= 2 && self <= 32
              maxTtl:
                description: The longest life of a message that crosses, either way. By default, `24h`.
                maxLength: 64
                minimum: 0
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: >-
                    this is not a length of time of up to ten years; write it like 500ms, 30s, 10m,
                    24h or 7d
                  rule: "type(self) == int ? self <= 315619200 : self.matches(r'^ *([0-9]+ *|([0-9][0-9. ]*[nuµmshdwy][a-z]* *)+)$')"
              mirrorDeadDrop:
                description: Mirrors dead-drop deposits with it, if it also opts in.
                type: boolean
              nodeId:
                description: "Its identity: `rf:` and 64 hex digits. Without it, the peer joins with an invite."
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: "this is not a node id; write rf: and 64 hex digits"
                  rule: self.matches(r'^(?i)rf:[0-9a-f]{64}$')
              rateLimit:
                description: What may be sent to it. The rest waits. An emergency does not, and counts.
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
              sealedKey:
                description: >-
                  The X25519 public key of a RelayFabric node, as 64 hex digits. A sealed Route
                  without `sealedTo` seals to it.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: this is not an X25519 public key; write 64 hex digits
                  rule: self.matches(r'^[0-9A-Fa-f]{64}$')
              sealedOnly:
                description: Sends it only sealed messages.
                type: boolean
              signals:
                description: Where it takes ephemeral signals.
                properties:
                  ca:
                    description: The authorities to trust for `url`, as PEM, instead of the system's.
                    maxLength: 65536
                    type: string
                  publicKey:
                    description: The Ed25519 key that it signs with, as 64 hex digits.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: this is not an Ed25519 public key; write 64 hex digits
                      rule: self.matches(r'^[0-9A-Fa-f]{64}$')
                  serviceId:
                    description: The id that it signs as.
                    maxLength: 144
                    type: string
                    x-kubernetes-validations:
                    - message: this is not a did:web; write it like did:web:signals.example.org
                      rule: self.matches(r'^(did|ak:did_core):web:[A-Za-z0-9][A-Za-z0-9._:%-]*$')
                  trustDomain:
                    description: By default, `ak:trust_domain:` and the host in `serviceId`.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: this is not a trust domain; write it like ak:trust_domain:example.org
                      rule: self.matches(r'^ak:trust_domain:[a-z0-9][a-z0-9._:-]{0,127}$')
                  url:
                    description: Its own `url`, exactly.
                    maxLength: 1024
                    type: string
                    x-kubernetes-validations:
                    - message: this is not a URL; write it like https://relay.example/path
                      rule: self.matches(r'^https?://[^\s/]\S*$')
                required:
                - serviceId
                - publicKey
                - url
                type: object
              trust:
                description: How far it is trusted. By default, `verified`.
                enum:
                - blocked
                - unknown
                - seen
                - verified
                - trusted
                type: string
            type: object
            x-kubernetes-validations:
            - message: >-
                a peer is dialled only if its identity is known; set nodeId, or remove
                addresses and let it join with an invite
              rule: "!has(self.addresses) || size(self.addresses) == 0 || has(self.nodeId)"
          status:
            description: What the operator last found.
            properties:
              backlog:
                description: Deliveries that it is still owed, as of up to 20 seconds ago.
                format: int64
                minimum: 0
                type: integer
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
              connected:
                description: Whether a link is up on which it takes messages.
                type: boolean
              lastSeen:
                description: "`now` while it is connected, and otherwise when it last was, as RFC 3339."
                maxLength: 64
                type: string
              nodeId:
                description: Its identity, from spec.nodeId or as it was pinned when it joined.
                maxLength: 128
                type: string
              observedGeneration:
                description: The metadata.generation that this describes.
                format: int64
                minimum: 0
                type: integer
              transport:
                description: What carries that link.
                enum:
                - quic
                - noise
                type: string
              trust:
                description: How far it is trusted now.
                enum:
                - blocked
                - unknown
                - seen
                - verified
                - trusted
                type: string
            type: object
        type: object
        x-kubernetes-validations:
        - message: metadata.name is too long; use up to 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
