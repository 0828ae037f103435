# The user brings everything: servers, Secrets, CRDs and the operator's account.

crds: {enabled: false}
keys: {existingSecret: own-keys}
admin:
  token: {existingSecret: own-token}
  tls: {existingSecret: own-tls}
router:
  replicas: 20
  shutdownDelaySeconds: 0
  podDisruptionBudget: {enabled: false}
operator:
  rbac: {create: false}
  serviceAccount: {create: false, name: default}
  podDisruptionBudget: {enabled: false}
postgres:
  mode: external
  external:
    url: postgres://yard@db.example:5432/yard
    passwordSecret: {name: db-login, key: pw}
    sslMode: verify-ca
    caSecret: {name: db-ca, key: root.pem}
    clientCertSecret: db-client
nats:
  mode: external
  external:
    url: tls://a.example:4222,tls://b.example:4222
    credsSecret: {name: nats-login, key: user.creds}
    caSecret: {name: nats-ca, key: root.pem}
    clientCertSecret: nats-client
networkPolicy:
  enabled: true
  routerEgress: [{to: [{ipBlock: {cidr: 198.51.100.0/24}}], ports: [{port: 5432}, {port: 4222}]}]
