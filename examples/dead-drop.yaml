# A public dead drop, and a route that seals what is sent to api:reports into it.
#
#   switchyardd --config examples/dead-drop.yaml --data-dir data --public-listen 127.0.0.1:8080
#   curl http://127.0.0.1:8080/
#
# `switchyardctl apply -f` and `kubectl apply -f` take it too. Every setting is optional.

apiVersion: switchyard.dev/v1alpha1
kind: PublicService
metadata:
  name: drop
spec:
  type: dead-drop
  maxTtl: 14d
  deadDrop:
    maxDepositBytes: 262144
    maxTotalBytes: 536870912
    namespaces:
      - {name: handover, concealed: true}
---
apiVersion: switchyard.dev/v1alpha1
kind: Route
metadata:
  name: reports
spec:
  sources: ["api:reports"]
  # Put your own public key here. This one is a test key of RFC 8032, whose private half everybody has.
  destinations: ["drop:d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a"]
