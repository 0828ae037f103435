# Generated from crates/model by `UPDATE_GENERATED=1 cargo test -p switchyard-crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: adapters.switchyard.dev
spec:
  group: switchyard.dev
  names:
    categories:
    - switchyard
    kind: Adapter
    listKind: AdapterList
    plural: adapters
    shortNames:
    - syadapter
    singular: adapter
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.plugin
      name: Plugin
      type: string
    - jsonPath: .spec.pod.image
      name: Image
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
          A program that connects one network. Its name is the part before the colon in
          its endpoints.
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
              With no `plugin`, `command` or `pod`, something else starts the program and the
              node waits for it to attach.
            properties:
              airtime:
                description: How much of each hour its radio may transmit for.
                properties:
                  bitRate:
                    description: >-
                      The link's bits a second, for an adapter that does not say what its messages
                      cost.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the rate is out of range; use 1 to 4294967295
                      rule: self >= 1 && self <= 4294967295
                  emergencyReserve:
                    description: The part of that which only emergencies may use. By default, a quarter.
                    maxLength: 64
                    minimum: 0
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: >-
                        this is not a length of time of up to ten years; write it like 500ms, 30s, 10m,
                        24h or 7d
                      rule: "type(self) == int ? self <= 315619200 : self.matches(r'^ *([0-9]+ *|([0-9][0-9. ]*[nuµmshdwy][a-z]* *)+)$')"
                  overheadBytes:
                    description: What each message takes at that rate besides its content. By default, 0.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  perHour:
                    description: >-
                      The most that it transmits in any hour, 1s to 1h. By default, 72s. A lower
                      legal limit holds instead.
                    maxLength: 64
                    minimum: 0
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: >-
                        this is not a length of time of up to ten years; write it like 500ms, 30s, 10m,
                        24h or 7d
                      rule: "type(self) == int ? self <= 315619200 : self.matches(r'^ *([0-9]+ *|([0-9][0-9. ]*[nuµmshdwy][a-z]* *)+)$')"
                type: object
              aliasPrefix:
                description: >-
                  What its senders' aliases start with. By default, the first four letters of its
                  name, in capitals.
                maxLength: 8
                type: string
                x-kubernetes-validations:
                - message: this cannot start an alias; use ASCII letters and digits, such as MESH
                  rule: self.matches(r'^[A-Za-z0-9]+$')
              command:
                description: Runs and supervises this shell command. Allowed only in the node's own file.
                maxLength: 4096
                type: string
                x-kubernetes-validations:
                - message: >-
                    a node runs a command only from its own configuration file; set spec.plugin, or
                    spec.pod.image and spec.pod.command
                  rule: "false"
              config:
                description: >-
                  Handed to the program as JSON, with each value that is `${secret:NAME}` or
                  `${secret:NAME/KEY}` replaced.
                x-kubernetes-preserve-unknown-fields: true
              enabled:
                description: A disabled adapter cannot attach, and messages for it wait. By default, true.
                type: boolean
              maxPayloadBytes:
                description: >-
                  Cuts outgoing text to this many bytes, if that is less than the adapter's own
                  limit.
                maximum: 4294967295
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: the limit leaves no room for a message; use at least 32
                  rule: self >= 32
              peerUid:
                description: The only user id that may attach on the Unix socket. By default, the node's own.
                maximum: 4294967295
                minimum: 0
                type: integer
              ping:
                description: >-
                  Pings a plugin that has no extensions. Some older plugins exit when pinged, so
                  it is off by default.
                type: boolean
              plugin:
                description: >-
                  Runs and supervises the installed program `relayfabric-<plugin>`, such as
                  `mqtt`. In Kubernetes it gets a pod.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: >-
                    this is not a name; use up to 63 letters, digits, '-', '_' and '.', starting
                    with a letter or a digit
                  rule: self.matches(r'^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$')
              pod:
                description: >-
                  The pod that the operator runs for this adapter. It has no effect outside
                  Kubernetes.
                properties:
                  args:
                    description: Arguments for the entrypoint.
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 64
                    type: array
                  attach:
                    description: "How the program reaches a router: `socket`, through a sidecar's Unix socket, which suits any v1 plugin; or `direct`, over the admin listener. By default `socket` with an image, and otherwise `direct`."
                    enum:
                    - socket
                    - direct
                    type: string
                  command:
                    description: Replaces the image's entrypoint. No shell reads it.
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 64
                    type: array
                  env:
                    additionalProperties:
                      maxLength: 4096
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          a node reads ${env:} and ${file:} only for its own configuration file; write
                          ${secret:NAME/KEY}
                        rule: "!self.matches(r'^\\$\\{(env|file):.*\\}$')"
                    description: >-
                      Environment variables. A value may be `${secret:NAME/KEY}`. `RELAYFABRIC_*` and
                      `SWITCHYARD_*` are reserved.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        the operator sets RELAYFABRIC_* and SWITCHYARD_*; put the adapter's settings in
                        spec.config
                      rule: "!self.exists(name, name.startsWith('RELAYFABRIC_') || name.startsWith('SWITCHYARD_'))"
                    - message: >-
                        a key is not the name of an environment variable; use up to 63 letters, digits
                        and '_', with no digit in front
                      rule: self.all(name, name.matches('^[A-Za-z_][A-Za-z0-9_]{0,62}$'))
                  image:
                    description: >-
                      The container image. By default the backbone's own, running
                      `relayfabric-<plugin>`.
                    maxLength: 512
                    type: string
                    x-kubernetes-validations:
                    - message: this is not the name of an image; write it like registry.example/plugin:1.2
                      rule: self.matches(r'^[!-~]+$')
                  nodeSelector:
                    additionalProperties:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: "this is not a label; write it like kubernetes.io/hostname: pi-4"
                        rule: self.matches(r'^([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?$')
                    description: >-
                      Runs the pod only on nodes that have these labels, such as the one with the
                      radio.
                    maxProperties: 16
                    type: object
                  replicas:
                    description: >-
                      Pods to run, 1 to 3. One holds the lane and the others stand by. Only 1 with a
                      volume.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the number of pods is out of range; use 1 to 3
                      rule: self >= 1 && self <= 3
                  resources:
                    description: What the adapter's container needs of its node.
                    properties:
                      limits:
                        additionalProperties:
                          maxLength: 32
                          minimum: 0
                          pattern: ^[0-9]+(\.[0-9]+)?(|m|k|M|G|T|P|Ki|Mi|Gi|Ti|Pi)$
                          x-kubernetes-int-or-string: true
                        description: "The most that it may use. A device plugin's resource goes here, such as `squat.ai/serial: 1`."
                        maxProperties: 16
                        type: object
                      requests:
                        additionalProperties:
                          maxLength: 32
                          minimum: 0
                          pattern: ^[0-9]+(\.[0-9]+)?(|m|k|M|G|T|P|Ki|Mi|Gi|Ti|Pi)$
                          x-kubernetes-int-or-string: true
                        description: "What is set aside for the container, such as `cpu: 50m`."
                        maxProperties: 16
                        type: object
                    type: object
                  secretMounts:
                    description: "Secrets to mount as files. Each needs the label `switchyard.dev/adapter-secret: \"true\"`."
                    items:
                      properties:
                        mountPath:
                          description: The folder's absolute path.
                          maxLength: 255
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              this is not a folder to mount at; write an absolute path like /data, with no
                              '.', '..', ':' or '/' at the end
                            rule: self.matches(r'^(/[^/:\p{Cc}]+)+$') && !self.matches(r'/\.\.?(/|$)')
                          - message: the operator mounts /run/switchyard; choose another folder
                            rule: "!self.matches(r'^(/var)?/run(/switchyard(/.*)?)?$')"
                        secret:
                          description: The Secret's name.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              this is not a name; use lower-case letters, digits, '-' and '.', starting and
                              ending with a letter or a digit
                            rule: >-
                              self.matches(r'^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                      required:
                      - secret
                      - mountPath
                      type: object
                    maxItems: 16
                    type: array
                  supplementalGroups:
                    description: Further group ids for the program, such as 20 for serial ports.
                    items:
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    maxItems: 16
                    type: array
                  volume:
                    description: A new volume for the adapter's state. Its claim outlives the Adapter.
                    properties:
                      mountPath:
                        description: The absolute path to mount it at.
                        maxLength: 255
                        type: string
                        x-kubernetes-validations:
                        - message: >-
                            this is not a folder to mount at; write an absolute path like /data, with no
                            '.', '..', ':' or '/' at the end
                          rule: self.matches(r'^(/[^/:\p{Cc}]+)+$') && !self.matches(r'/\.\.?(/|$)')
                        - message: the operator mounts /run/switchyard; choose another folder
                          rule: "!self.matches(r'^(/var)?/run(/switchyard(/.*)?)?$')"
                      size:
                        description: How much to claim, such as `1Gi`.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: this is not a size; write it like 100Mi or 1Gi
                          rule: >-
                            self.matches(r'^[0-9]+(\.[0-9]+)?(|m|k|M|G|T|P|Ki|Mi|Gi|Ti|Pi)$') &&
                            self.matches('[1-9]')
                      storageClassName:
                        description: By default, the cluster's default class.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: >-
                            this is not a name; use lower-case letters, digits, '-' and '.', starting and
                            ending with a letter or a digit
                          rule: >-
                            self.matches(r'^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                    required:
                    - size
                    - mountPath
                    type: object
                type: object
                x-kubernetes-validations:
                - message: pods cannot share the volume; set replicas to 1, or remove the volume
                  rule: "!has(self.volume) || !has(self.replicas) || self.replicas <= 1"
                - message: two things have the same mountPath; give each its own folder
                  rule: "!has(self.secretMounts) || self.secretMounts.all(a, self.secretMounts.exists_one(b, a.mountPath == b.mountPath) && !(has(self.volume) && self.volume.mountPath == a.mountPath))"
              protocol:
                description: >-
                  The network that it speaks, such as `meshtastic`, for Policies to match. By
                  default, `plugin`, or else its name.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: >-
                    this is not a name; use up to 63 letters, digits, '-', '_' and '.', starting
                    with a letter or a digit
                  rule: self.matches(r'^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$')
              retry:
                description: Replaces the node's retry schedule for this adapter.
                properties:
                  delays:
                    description: The wait after each failed attempt. The last one repeats.
                    items:
                      maxLength: 64
                      maximum: 315619200
                      minimum: 1
                      pattern: ^ *([0-9]+ *|([0-9][0-9. ]*[nuµmshdwy][a-z]* *)+)$
                      x-kubernetes-int-or-string: true
                    maxItems: 32
                    type: array
                    x-kubernetes-validations:
                    - message: a schedule needs a delay; write it like [5s, 30s, 2m]
                      rule: size(self) > 0
                  jitter:
                    description: >-
                      Each wait varies by up to this fraction either way, so that failures do not
                      retry in step.
                    type: number
                    x-kubernetes-validations:
                    - message: jitter is a fraction of the delay; use a number from 0 to 1, such as 0.2
                      rule: self >= 0.0 && self <= 1.0
                  maxAttempts:
                    description: When this attempt fails, the delivery is dead-lettered.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the number of attempts is out of range; use 1 to 1000000
                      rule: self >= 1 && self <= 1000000
                type: object
              sendTimeout:
                description: >-
                  How long the adapter may hold sends without answering any. By default, 60
                  seconds.
                maxLength: 64
                minimum: 0
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: >-
                    this is not a length of time of up to ten years; write it like 500ms, 30s, 10m,
                    24h or 7d
                  rule: "type(self) == int ? self <= 315619200 : self.matches(r'^ *([0-9]+ *|([0-9][0-9. ]*[nuµmshdwy][a-z]* *)+)$')"
                - message: the timeout is under a second; use 1s or more
                  rule: "type(self) == int ? self != 0 : !self.matches(r'^(0+[a-z]*|[0-9]{1,3}[mun]s)$')"
              transport:
                description: What its link can carry. By default, that follows from its protocol.
                properties:
                  allowImages:
                    description: Whether images cross, or become notes.
                    type: boolean
                  allowVideo:
                    description: Whether video crosses, or becomes notes.
                    type: boolean
                  class:
                    description: By default, that of the adapter's protocol, or else `terrestrial_internet`.
                    enum:
                    - terrestrial_internet
                    - local_network
                    - bluetooth
                    - reticulum
                    - satellite_internet
                    - meshtastic
                    - mesh_core
                    type: string
                  maxPayloadBytes:
                    description: The most text that the link carries.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: the limit leaves no room for a message; use at least 32
                      rule: self >= 32
                type: object
              vouches:
                description: >-
                  What its network guarantees of every message, for a plugin that does not say so
                  of each. By default, nothing.
                properties:
                  authenticated:
                    description: Nobody else on the network can send as this sender.
                    type: boolean
                  encrypted:
                    description: It was encrypted on its way here.
                    type: boolean
                  signed:
                    description: The content carried its sender's signature, and that was valid.
                    type: boolean
                type: object
              window:
                description: >-
                  Unanswered sends to each endpoint. By default, what the adapter asks for, or 8
                  if it cannot ask.
                maximum: 4294967295
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: the window is out of range; use 1 to 4096
                  rule: self >= 1 && self <= 4096
            type: object
            x-kubernetes-validations:
            - message: the pod has nothing to run; set spec.plugin or spec.pod.image
              rule: "!has(self.pod) || has(self.plugin) || has(self.pod.image)"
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
        type: object
        x-kubernetes-validations:
        - message: metadata.name is too long; use up to 63 characters
          rule: size(self.metadata.name) <= 63
        - message: >-
            metadata.name is reserved for built-in endpoints (api, switchyard, fed, drop);
            choose another
          rule: "!(self.metadata.name in [\"api\",\"switchyard\",\"fed\",\"drop\"])"
    served: true
    storage: true
    subresources:
      status: {}
