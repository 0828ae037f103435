# A backbone that carries reports from the edge ridge to the edge coast, and cannot read them.
#
#   switchyardd --config backbone.yaml --quic-listen 0.0.0.0:4433 --noise-listen 0.0.0.0:4433
#
# `switchyardctl apply -f` and `kubectl apply -f` take it too. In all three files, replace the made-up node ids:
# rf:111... with what `switchyardctl federation` prints here, and the others with each site's `switchyard-edge id`.
# A peer with no nodeId joins with an invite instead.

apiVersion: switchyard.dev/v1alpha1
kind: FederationPeer
metadata: {name: ridge}
spec:
  nodeId: rf:2222222222222222222222222222222222222222222222222222222222222222
  ingressRoutes: [to-coast]
---
apiVersion: switchyard.dev/v1alpha1
kind: FederationPeer
metadata: {name: coast}
spec:
  nodeId: rf:3333333333333333333333333333333333333333333333333333333333333333
---
apiVersion: switchyard.dev/v1alpha1
kind: Route
metadata: {name: to-coast}
spec:
  destinations: ["fed:coast/reports"]
  securityMode: sealed # takes nothing in clear
