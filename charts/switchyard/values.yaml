# docs/chart.md describes every value.

nameOverride: ""
fullnameOverride: ""
clusterDomain: cluster.local
ipv6: false # listen on IPv6 too, as a cluster whose pods have IPv6 addresses needs
logFormat: text # or json
commonLabels: {}
commonAnnotations: {}
extraObjects: []

# The routers, the operator and the built-in adapters. The Dockerfile builds it.
image:
  registry: ""
  repository: switchyard
  tag: "" # the chart's appVersion
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: [] # [{name: registry}]

# Of every container that the chart makes.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

crds:
  enabled: true
  # Also install definitions that are there already and belong to someone else. Needs helm's --take-ownership.
  adopt: false

# The settings of a relayfabric.yaml, such as {ttl: {default: 6h}}. Routes, adapters and peers are resources.
# With {node: {public: true}}, Routes reach only what a PublicService lists. `privacy.alias_length` is 4 to 16.
# For peers: {federation: {addresses: ["quic://hub.example.org:4433"]}, discovery: {mode: federation}}.
config: {}

# The operator creates each Secret that is not named here, once.
keys:
  existingSecret: "" # alias.key, index.key, storage.key, node.key

admin:
  token:
    existingSecret: "" # token
  tls:
    existingSecret: "" # tls.crt, tls.key, ca.crt
    extraNames: []
    certManager:
      enabled: false
      issuerRef: {} # {name: internal-ca, kind: ClusterIssuer}
  # Clients that may present a certificate in place of a token.
  clients:
    caSecret: {name: "", key: ca.crt}
    roles: {} # by DNS name: {ci.example.org: [route-admin]}
  service:
    type: ClusterIP
    port: 8443
    annotations: {}

# The listener that a PublicService, such as a dead drop, is served on.
public:
  enabled: false
  service:
    type: ClusterIP
    port: 80
    annotations: {}
  ingress:
    enabled: false
    className: ""
    annotations: {}
    hosts: []
    tlsSecret: ""
  gateway:
    enabled: false
    annotations: {}
    parentRefs: []
    hosts: []

# Where peers and edges dial: QUIC on UDP, and Noise on TCP for networks that block UDP and for RelayFabric nodes.
# As a LoadBalancer, each has the externalTrafficPolicy Local unless that is set.
quic:
  enabled: false
  service:
    type: ClusterIP
    port: 4433
    annotations: {}
noise:
  enabled: false
  service:
    type: ClusterIP
    port: 4434
    annotations: {}

router:
  replicas: 2
  lease: 5s
  # How long a stopping router serves on, while the Services forget it.
  shutdownDelaySeconds: 5
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 8
    targetCPUUtilizationPercentage: 70
    targetDueBacklog: 0 # for each router; it needs an external metrics adapter
    behavior: {}
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  topologySpreadConstraints:
    - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
    - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

operator:
  replicas: 2
  # The user of Adapters' pods.
  adapterUser: 65532
  rbac:
    create: true
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  topologySpreadConstraints:
    - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
    - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

postgres:
  mode: trial # or external, or cnpg
  # One server, with no replica, backup or TLS.
  trial:
    image:
      registry: ""
      repository: postgres
      tag: 17-bookworm
      digest: ""
      pullPolicy: IfNotPresent
    existingSecret: "" # password
    storage:
      size: 8Gi
      className: ""
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 1Gi}
    podSecurityContext:
      runAsNonRoot: true
      runAsUser: 999
      runAsGroup: 999
      fsGroup: 999
      fsGroupChangePolicy: OnRootMismatch
      seccompProfile: {type: RuntimeDefault}
    podLabels: {}
    podAnnotations: {}
    nodeSelector: {}
    tolerations: []
    affinity: {}
    priorityClassName: ""
  external:
    url: "" # postgres://user@host:5432/database, with no password
    urlSecret: {name: "", key: url}
    passwordSecret: {name: "", key: password}
    sslMode: verify-full
    caSecret: {name: "", key: ca.crt}
    clientCertSecret: "" # tls.crt, tls.key
  cnpg:
    cluster: "" # a CloudNativePG Cluster in this namespace
    appSecret: "" # <cluster>-app
    caSecret: "" # <cluster>-ca

nats:
  mode: trial # or external, or none
  # One server, with no TLS.
  trial:
    image:
      registry: ""
      repository: nats
      tag: 2.12-alpine
      digest: ""
      pullPolicy: IfNotPresent
    existingSecret: "" # password, of letters and digits
    storage:
      size: 1Gi
      className: ""
    resources:
      requests: {cpu: 50m, memory: 64Mi}
      limits: {memory: 512Mi}
    podSecurityContext:
      runAsNonRoot: true
      runAsUser: 1000
      runAsGroup: 1000
      fsGroup: 1000
      fsGroupChangePolicy: OnRootMismatch
      seccompProfile: {type: RuntimeDefault}
    podLabels: {}
    podAnnotations: {}
    nodeSelector: {}
    tolerations: []
    affinity: {}
    priorityClassName: ""
  external:
    url: "" # tls://host:4222, with commas between servers and no password
    urlSecret: {name: "", key: url}
    credsSecret: {name: "", key: nats.creds}
    caSecret: {name: "", key: ca.crt}
    clientCertSecret: "" # tls.crt, tls.key

networkPolicy:
  enabled: false
  adminFrom: [] # peers besides the operator and the adapters
  metricsFrom: []
  routerEgress: [] # rules that reach an external Postgres or NATS, or a dead drop's reviewer
  peerEgress: # rules that reach the peers that routers dial, while quic or noise is enabled
    - ports: [{port: 4433, protocol: UDP}, {port: 4434, protocol: TCP}]
  apiServerEgress:
    - ports: [{port: 443}, {port: 6443}]

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# Alerts, as a PrometheusRule.
alerts:
  enabled: false
  labels: {}
  without: [] # names of alerts

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}
