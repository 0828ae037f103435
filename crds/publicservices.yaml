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
        description: "Offers one service to the public. Nothing is public without one. Not supported in this version: it is stored, has no effect and is never Ready."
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
            description: Offers one service to the public. Nothing is public without one.
            properties:
              deadDrop:
                description: Limits and review, for the type `dead-drop`.
                properties:
                  maxBytesPerClaimKey:
                    description: What may wait under one claim key.
                    minimum: 0
                    type: integer
                  maxDepositBytes:
                    description: The largest deposit. By default, 1 MiB.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  maxTotalBytes:
                    description: What may wait in all.
                    minimum: 0
                    type: integer
                  perSource:
                    description: Rates of deposit from one source network.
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
                    maxItems: 8
                    type: array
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
                    description: The networks, such as `10.0.0.0/8`, whose forwarded headers are believed.
                    items:
                      maxLength: 64
                      type: string
                    maxItems: 64
                    type: array
                type: object
              egress:
                description: The adapters that the public may reach.
                items:
                  maxLength: 63
                  type: string
                  x-kubernetes-validations:
                  - message: >-
                      this is not a name; use up to 63 letters, digits, '-', '_' and '.', starting
                      with a letter or a digit
                    rule: self.matches(r'^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$')
                maxItems: 64
                type: array
              identityMode:
                description: Shows senders no more openly than this. By default, `pseudonymous`.
                enum:
                - pseudonymous
                - anonymous
                - linked
                type: string
              ingress:
                description: The adapters that the public may send from.
                items:
                  maxLength: 63
                  type: string
                  x-kubernetes-validations:
                  - message: >-
                      this is not a name; use up to 63 letters, digits, '-', '_' and '.', starting
                      with a letter or a digit
                    rule: self.matches(r'^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$')
                maxItems: 64
                type: array
              maxTtl:
                description: >-
                  The longest that a message or a deposit is kept for its recipient, such as
                  `24h`.
                maxLength: 64
                minimum: 0
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: >-
                    this is not a length of time of up to ten years; write it like 500ms, 30s, 10m,
                    24h or 7d
                  rule: "type(self) == int ? self <= 315619200 : self.matches(r'^ *([0-9]+ *|([0-9][0-9. ]*[nuµmshdwy][a-z]* *)+)$')"
              type:
                description: "`dead-drop`, `mail` and `signals` are built in. Any other word, such as `chat`, is a class of routed messages."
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
