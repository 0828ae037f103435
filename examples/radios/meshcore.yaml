# A MeshCore radio on Wi-Fi, whose Public channel is read at api:meshcore and written through it.
# The same file works with `kubectl apply -f` and `switchyardctl apply -f`.

apiVersion: switchyard.dev/v1alpha1
kind: Adapter
metadata:
  name: meshcore
spec:
  plugin: meshcore
  config:
    connection: tcp://radio.lan
    channels:
      general: {index: 0}
  airtime: {perHour: 72s}
---
apiVersion: switchyard.dev/v1alpha1
kind: Route
metadata:
  name: meshcore
spec:
  sources: ["meshcore:general", "api:meshcore"]
  destinations: ["meshcore:general", "api:meshcore"]
