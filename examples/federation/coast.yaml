# The edge that opens what ridge has sealed.
#
#   switchyard-edge run --config coast.yaml
#   switchyardctl tail api:reports

apiVersion: switchyard.dev/v1alpha1
kind: FederationPeer
metadata: {name: hub}
spec:
  nodeId: rf:1111111111111111111111111111111111111111111111111111111111111111
  addresses: ["hub.example.org:4433"]
  ingressRoutes: [reports]
---
apiVersion: switchyard.dev/v1alpha1
kind: Route
metadata: {name: reports}
spec:
  destinations: ["api:reports"]
  securityMode: sealed
  # The id of ridge.
  origins: ["rf:2222222222222222222222222222222222222222222222222222222222222222"]
