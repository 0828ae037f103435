# The edge that seals. It dials the backbone, and needs no open port.
#
#   switchyard-edge run --config ridge.yaml
#   switchyardctl send api:reports "All quiet"

apiVersion: switchyard.dev/v1alpha1
kind: FederationPeer
metadata: {name: hub}
spec:
  nodeId: rf:1111111111111111111111111111111111111111111111111111111111111111
  addresses: ["hub.example.org:4433"]
---
apiVersion: switchyard.dev/v1alpha1
kind: Route
metadata: {name: reports}
spec:
  sources: ["api:reports"]
  destinations: ["fed:hub/to-coast"]
  securityMode: sealed
  # The id of coast. Get it from that site's operator, and not from the backbone.
  sealedTo: rf:3333333333333333333333333333333333333333333333333333333333333333
