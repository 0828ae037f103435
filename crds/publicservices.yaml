# Generated from crates/model by `UPDATE_GENERATED=1 cargo test -p switchyard-crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: publicservices.switchyard.dev
spec:
  group: switchyard.dev
  names:
    categories:
    - switchyard
    kind: PublicService
    listKind: PublicServiceList
    plural: publicservices
    shortNames:
    - syservice
    singular: publicservice
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .spec.deadDrop.url
      name: URL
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
        description: Offers one service to the public. Nothing is public without one.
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
              cost:
                description: What peers are told that it costs to send into `route`.
                properties:
                  bandwidth:
                    description: By default, `medium`.
                    enum:
                    - high
                    - medium
                    - low
                    type: string
                  latency:
                    description: By default, `medium`.
                    enum:
                    - low
                    - medium
                    - high
                    type: string
                  metered:
                    description: Whether somebody pays for each byte.
                    type: boolean
                type: object
              deadDrop:
                description: Limits and review, for the type `dead-drop`.
                properties:
                  closingNotice:
                    description: >-
                      Says that the store will close or shorten its retention, on its page and in its
                      capabilities.
                    maxLength: 2048
                    type: string
                  forwardedHeader:
                    description: The header that those proxies append to. By default, `x-forwarded-for`.
                    enum:
                    - x-forwarded-for
                    - forwarded
                    type: string
                  ipv4Prefix:
                    description: The leading bits of an IPv4 address that make a source network. By default, 24.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the prefix is out of range; use 8 to 32
                      rule: self >= 8 && self <= 32
                  ipv6Prefix:
                    description: The same for IPv6. By default, 48.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the prefix is out of range; use 16 to 128
                      rule: self >= 16 && self <= 128
                  maxBytesPerClaimKey:
                    description: >-
                      What may wait under one claim key in one namespace. One source gets a quarter.
                      By default, 64 MiB.
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the allowance is out of range; use 65536 to 1125899906842624
                      rule: self >= 65536 && self <= 1125899906842624
                  maxDepositBytes:
                    description: >-
                      The largest payload. By default, 1 MiB, or an eighth of `maxBytesPerClaimKey`
                      if that is less.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the size is out of range; use 1 to 8388608
                      rule: self >= 1 && self <= 8388608
                  maxTotalBytes:
                    description: What may wait in all. One source gets a quarter. By default, 1 GiB.
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the allowance is out of range; use 65536 to 1125899906842624
                      rule: self >= 65536 && self <= 1125899906842624
                  namespaces:
                    description: Namespaces besides the built-in `default` and `concealed`.
                    items:
                      properties:
                        concealed:
                          description: Answers every unauthorised query ABSENT.
                          type: boolean
                        name:
                          description: What depositors and collectors call it.
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              this is not a name; use up to 63 letters, digits, '-', '_' and '.', starting
                              with a letter or a digit
                            rule: self.matches(r'^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$')
                          - message: this namespace is built in; remove it, or choose another name
                            rule: "!(self in [\"default\",\"concealed\"])"
                      required:
                      - name
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-validations:
                    - message: a namespace is listed twice; remove one
                      rule: self.all(a, self.exists_one(b, a.name == b.name))
                  nonceTtl:
                    description: How long a nonce works. By default, `5m`.
                    maxLength: 64
                    minimum: 0
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: >-
                        this is not a length of time of up to ten years; write it like 500ms, 30s, 10m,
                        24h or 7d
                      rule: "type(self) == int ? self <= 315619200 : self.matches(r'^ *([0-9]+ *|([0-9][0-9. ]*[nuµmshdwy][a-z]* *)+)$')"
                  perSource:
                    description: >-
                      Rates of deposit from one source network. By default, 1,200 a minute and 256
                      MiB an hour.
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
                  proofsPerMinute:
                    description: Proofs that one source network may present in a minute. By default, 6,000.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the number of proofs is out of range; use 1 to 4294967295
                      rule: self >= 1 && self <= 4294967295
                  refuseDeposits:
                    description: Takes no more deposits. What is stored can still be collected.
                    type: boolean
                  rememberedKeys:
                    description: >-
                      Emptied claim keys that are remembered exactly, and answer EXPIRED. Older ones
                      answer UNKNOWN. By default, a million.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  reviewerCa:
                    description: The authority to trust for the reviewer, as PEM. By default, the system's.
                    maxLength: 65536
                    type: string
                  reviewerTimeout:
                    description: How long the reviewer may take. By default, `10s`.
                    maxLength: 64
                    minimum: 0
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: >-
                        this is not a length of time of up to ten years; write it like 500ms, 30s, 10m,
                        24h or 7d
                      rule: "type(self) == int ? self <= 315619200 : self.matches(r'^ *([0-9]+ *|([0-9][0-9. ]*[nuµmshdwy][a-z]* *)+)$')"
                  reviewerUrl:
                    description: >-
                      A webhook that reviews each open deposit. While it does not answer, open
                      deposits are refused.
                    maxLength: 1024
                    type: string
                    x-kubernetes-validations:
                    - message: this is not a URL; write it like https://relay.example/path
                      rule: self.matches(r'^https?://[^\s/]\S*$')
                  trustedProxies:
                    description: >-
                      The addresses or networks, such as `10.0.0.0/8`, whose forwarded header is
                      believed.
                    items:
                      maxLength: 64
                      type: string
                    maxItems: 64
                    type: array
                  url:
                    description: >-
                      Where the public reaches it, such as `https://drop.example.org`. Nonces name
                      its host, which lets a client see that a nonce is not another store's.
                    maxLength: 1024
                    type: string
                    x-kubernetes-validations:
                    - message: this is not a URL; write it like https://relay.example/path
                      rule: self.matches(r'^https?://[^\s/]\S*$')
                  workBits:
                    description: >-
                      The least work that is asked of a source over its rate, in leading zero bits.
                      With 0, it can only wait. By default, 18.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the work is out of range; use 0 to 28
                      rule: self >= 0 && self <= 28
                type: object
                x-kubernetes-validations:
                - message: there is no reviewer to check; set reviewerUrl, or remove reviewerCa
                  rule: "!has(self.reviewerCa) || has(self.reviewerUrl)"
                - message: >-
                    one claim key is allowed more than the whole store; lower maxBytesPerClaimKey,
                    or raise maxTotalBytes
                  rule: "!has(self.maxBytesPerClaimKey) || !has(self.maxTotalBytes) || self.maxBytesPerClaimKey <= self.maxTotalBytes"
                - message: >-
                    maxBytesPerClaimKey holds fewer than 8 of the largest deposits; raise it, or
                    lower maxDepositBytes
                  rule: "!has(self.maxBytesPerClaimKey) || !has(self.maxDepositBytes) || self.maxBytesPerClaimKey / 8 >= self.maxDepositBytes"
                - message: >-
                    maxTotalBytes holds fewer than 8 of the largest deposits; raise it, or lower
                    maxDepositBytes
                  rule: "!has(self.maxTotalBytes) || !has(self.maxDepositBytes) || self.maxTotalBytes / 8 >= self.maxDepositBytes"
              egress:
                description: >-
                  The adapters that the public may reach. On a public node, no Route delivers to
                  any other.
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
              identityMode:
                description: >-
                  On a public node, a Route through its adapters may show senders no more openly
                  than this. By default, `pseudonymous`.
                enum:
                - linked
                - pseudonymous
                - anonymous
                type: string
              ingress:
                description: >-
                  The adapters that the public may send from. On a public node, no Route takes
                  messages from any other.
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
              mail:
                description: Domains and limits, for the type `mail`.
                properties:
                  domains:
                    description: >-
                      The domains of this backbone's own handles. Its peers list them in
                      `mailDomains`.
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
                  maxMailboxBytes:
                    description: What one participant's messages and outbox may take. By default, 1 GiB.
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the size is out of range; use 1024 to 1099511627776
                      rule: self >= 1024 && self <= 1099511627776
                  maxVaultBytes:
                    description: >-
                      What one participant's recorded messages may take in the vault. By default, 1
                      GiB.
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the size is out of range; use 1024 to 1099511627776
                      rule: self >= 1024 && self <= 1099511627776
                required:
                - domains
                type: object
              maxTtl:
                description: >-
                  The longest that a message or a deposit is kept for its recipient, such as
                  `24h`. For a dead drop, by default `30d`. For mail it is how long a message waits for
                  consent, by default `30d`.
                maxLength: 64
                minimum: 0
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: >-
                    this is not a length of time of up to ten years; write it like 500ms, 30s, 10m,
                    24h or 7d
                  rule: "type(self) == int ? self <= 315619200 : self.matches(r'^ *([0-9]+ *|([0-9][0-9. ]*[nuµmshdwy][a-z]* *)+)$')"
              route:
                description: >-
                  The Route that peers send into when they name this service's type, as
                  `fed:@chat`. Without it, they cannot.
                maxLength: 253
                type: string
              signals:
                description: Identity and rates, for the type `signals`.
                properties:
                  authorityTtl:
                    description: >-
                      How long peers believe this backbone's realms and devices once they stop
                      hearing from it. By default, `2m`.
                    maxLength: 64
                    minimum: 0
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: >-
                        this is not a length of time of up to ten years; write it like 500ms, 30s, 10m,
                        24h or 7d
                      rule: "type(self) == int ? self <= 315619200 : self.matches(r'^ *([0-9]+ *|([0-9][0-9. ]*[nuµmshdwy][a-z]* *)+)$')"
                  devicePerSecond:
                    description: >-
                      Signals a second from one device here. Each counts once for every 4 KiB that it
                      starts. By default, 50.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the rate is out of range; use 1 to 100000
                      rule: self >= 1 && self <= 100000
                  peerPerSecond:
                    description: The same, from one peer. By default, 500.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the rate is out of range; use 1 to 100000
                      rule: self >= 1 && self <= 100000
                  realmPerSecond:
                    description: The same, in one realm and its circles. By default, 500.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the rate is out of range; use 1 to 100000
                      rule: self >= 1 && self <= 100000
                  serviceId:
                    description: >-
                      This backbone's name, such as `did:web:signals.example.org`. It is part of
                      every account, so choose it once.
                    maxLength: 144
                    type: string
                    x-kubernetes-validations:
                    - message: this is not a did:web; write it like did:web:signals.example.org
                      rule: self.matches(r'^(did|ak:did_core):web:[A-Za-z0-9][A-Za-z0-9._:%-]*$')
                  totalPerSecond:
                    description: The same, in all. By default, 1000.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the rate is out of range; use 1 to 100000
                      rule: self >= 1 && self <= 100000
                  trustDomain:
                    description: By default, `ak:trust_domain:` and the host in `serviceId`.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: this is not a trust domain; write it like ak:trust_domain:example.org
                      rule: self.matches(r'^ak:trust_domain:[a-z0-9][a-z0-9._:-]{0,127}$')
                  url:
                    description: Where peers and devices reach the public listener.
                    maxLength: 1024
                    type: string
                    x-kubernetes-validations:
                    - message: this is not a URL; write it like https://relay.example/path
                      rule: self.matches(r'^https?://[^\s/]\S*$')
                required:
                - serviceId
                - url
                type: object
              type:
                description: >-
                  What is offered. A backbone may have one `dead-drop`, one `mail` and one
                  `signals`. Any other word, such as `chat`, offers routed messages and makes the node
                  public.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: >-
                    this is not a name; use up to 63 letters, digits, '-', '_' and '.', starting
                    with a letter or a digit
                  rule: self.matches(r'^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$')
            required:
            - type
            type: object
            x-kubernetes-validations:
            - message: deadDrop is only for the type dead-drop; remove it, or change the type
              rule: "!has(self.deadDrop) || self.type == 'dead-drop'"
            - message: mail and the type mail go together; give both or neither
              rule: has(self.mail) == (self.type == 'mail')
            - message: signals and the type signals go together; give both or neither
              rule: has(self.signals) == (self.type == 'signals')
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
        x-kubernetes-validations:
        - message: metadata.name is too long; use up to 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
