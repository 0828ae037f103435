# Every option that goes with the trial servers.

nameOverride: yard
fullnameOverride: west
clusterDomain: k8s.example
ipv6: true
commonLabels: {team: radio, tier: "1"}
commonAnnotations: {example.org/note: "a: b # {{ .Release.Name }}\nsecond line"}
extraObjects:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: extra}, data: {text: "{{ not a template }}"}}
image:
  registry: registry.example:5000
  repository: mirror/switchyard
  tag: "1.2"
  digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
  pullPolicy: Always
imagePullSecrets: [{name: pull-a}, {name: pull-b}]
securityContext: {runAsNonRoot: true}
crds: {adopt: true}
config:
  node: {name: "west: #1", public: true}
  privacy:
    alias_length: 16
    location: rounded
    identity_linking: false
    minimum_security: signed
    allow_gateway_decryption: false
    allow_protocol_downgrade: true
  federation:
    addresses: ["quic://hub.example.org:443", "noise://[2001:db8::1]:65535", "192.0.2.7:4433"]
    accept_from: trusted
    link_timeout_secs: 90
  discovery: {mode: public, advert_ttl_secs: 86400}
  hop_limit: 4
  ttl: {default: 6h, emergency: 1h 30m, telemetry: 600}
  retry: {delays: [1s, 1m], max_attempts: 3, jitter: 0.5}
  dedup_ttl_secs: 12h
  retention_secs: 3600
  dead_letter_retention_secs: 2d
  max_attachment_bytes: 4194304
  limits: {per_destination: {queue_max: 1000000}, per_route: {queue_max: 0}, global: {queue_max: 30000000}}
admin:
  tls:
    extraNames: [admin.example.org, 192.0.2.7, "2001:db8::7"]
  clients:
    caSecret: {name: staff-ca, key: root.pem}
    roles: {ci.example.org: [route-admin], ops.example.org: [operator, security-admin]}
  service:
    type: LoadBalancer
    port: 443
    annotations: {example.org/listener: admin}
    loadBalancerClass: example.org/internal
    loadBalancerSourceRanges: [192.0.2.0/24]
public:
  enabled: true
  service: {type: NodePort, port: 8000, nodePort: 30080, annotations: {example.org/listener: public}}
  ingress:
    enabled: true
    className: front
    annotations: {example.org/way: ingress}
    hosts: [drop.example.org, "*.mail.example.org"]
    tlsSecret: public-tls
  gateway:
    enabled: true
    annotations: {example.org/way: gateway}
    parentRefs: [{name: front, namespace: gateways}]
    hosts: [drop.example.org]
quic:
  enabled: true
  service: {type: LoadBalancer, port: 443, externalTrafficPolicy: Local, annotations: {example.org/listener: quic}}
noise:
  enabled: true
  service: {type: NodePort, port: 7000, annotations: {example.org/listener: noise}}
router:
  lease: 20s
  shutdownDelaySeconds: 12
  autoscaling:
    enabled: true
    minReplicas: 3
    maxReplicas: 9
    targetCPUUtilizationPercentage: 55
    targetDueBacklog: 500
    behavior: {scaleDown: {stabilizationWindowSeconds: 600}}
  podDisruptionBudget: {maxUnavailable: 25%}
  topologySpreadConstraints: [{topologyKey: rack, maxSkew: 2, whenUnsatisfiable: DoNotSchedule}]
  resources: {requests: {cpu: 1, memory: 1Gi}, limits: {memory: 2Gi}}
  podSecurityContext: {runAsUser: 1000660000, runAsGroup: 2001, fsGroup: 3001}
  podLabels: {own: router}
  podAnnotations: {own: router}
  nodeSelector: {pool: router}
  tolerations: [{key: router, operator: Exists}]
  affinity: &affinity
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: Exists}]}]
  priorityClassName: system-cluster-critical
  extraEnv: [{name: RUST_LOG, value: debug}]
  extraVolumes: [{name: scratch, emptyDir: {}}]
  extraVolumeMounts: [{name: scratch, mountPath: /scratch}]
operator:
  replicas: 3
  adapterUser: 1000660001
  serviceAccount: {name: yardmaster, annotations: {example.org/role: operator}}
  podDisruptionBudget: {maxUnavailable: 2}
  topologySpreadConstraints:
    - {topologyKey: rack, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {own: operator}}}
  resources: {requests: {cpu: 0.5, memory: 100Mi}, limits: {memory: 200Mi}}
  podSecurityContext: {runAsUser: 1002, runAsGroup: 2002}
  podLabels: {own: operator}
  podAnnotations: {own: operator}
  nodeSelector: {pool: operator}
  tolerations: [{key: operator, operator: Exists}]
  affinity: *affinity
  priorityClassName: system-cluster-critical
  extraEnv: [{name: RUST_LOG, value: warn}]
  extraVolumes: [{name: roots, configMap: {name: roots}}]
  extraVolumeMounts: [{name: roots, mountPath: /roots}]
postgres:
  trial:
    image:
      registry: registry.example
      repository: mirror/postgres
      tag: "16"
      digest: sha256:1123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
      pullPolicy: Never
    existingSecret: own-postgres
    storage: {size: 20Gi, className: fast}
    resources: {requests: {cpu: 2, memory: 2Gi}, limits: {memory: 4Gi}}
    podSecurityContext: {runAsUser: 70, runAsGroup: 71, fsGroup: 72, fsGroupChangePolicy: Always}
    podLabels: {own: postgres}
    podAnnotations: {own: postgres}
    nodeSelector: {pool: postgres}
    tolerations: [{key: postgres, operator: Exists}]
    affinity: *affinity
    priorityClassName: system-node-critical
nats:
  trial:
    image:
      registry: registry.example
      repository: mirror/nats
      tag: 2.11-alpine
      digest: sha256:2123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
      pullPolicy: Never
    existingSecret: own-nats
    storage: {size: 2Gi, className: cheap}
    resources: {requests: {cpu: 300m, memory: 300Mi}, limits: {memory: 600Mi}}
    podSecurityContext: {runAsUser: 1004, runAsGroup: 2004, fsGroup: 3004, fsGroupChangePolicy: Always}
    podLabels: {own: nats}
    podAnnotations: {own: nats}
    nodeSelector: {pool: nats}
    tolerations: [{key: nats, operator: Exists}]
    affinity: *affinity
    priorityClassName: system-node-critical
networkPolicy:
  enabled: true
  adminFrom: [{namespaceSelector: {matchLabels: {team: radio}}}]
  metricsFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  peerEgress: [{to: [{ipBlock: {cidr: 198.51.100.0/24}}], ports: [{port: 47000}]}]
  apiServerEgress: [{to: [{ipBlock: {cidr: 192.0.2.1/32}}], ports: [{port: 6443}]}]
serviceMonitor: {enabled: true, interval: 15s, labels: {release: prometheus}}
alerts: {enabled: true, labels: {release: prometheus}, without: [SwitchyardPeerDown]}
dashboard: {enabled: true, labels: {grafana_dashboard: "yes"}, annotations: {grafana_folder: Radio}}
logFormat: json
