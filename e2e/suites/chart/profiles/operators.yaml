# CloudNativePG and cert-manager, with no NATS.

admin:
  tls:
    extraNames: [admin.example.org, 192.0.2.7]
    certManager: {enabled: true, issuerRef: {name: internal, kind: ClusterIssuer}}
postgres:
  mode: cnpg
  cnpg: {cluster: ledger}
nats: {mode: none}
networkPolicy: {enabled: true}
