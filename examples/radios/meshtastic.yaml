# A Meshtastic radio on Wi-Fi, whose primary channel is read at api:meshtastic and written through it.
# The same file works with `kubectl apply -f` and `switchyardctl apply -f`.

apiVersion: switchyard.dev/v1alpha1
kind: Adapter
metadata:
  name: meshtastic
spec:
  plugin: meshtastic
  config:
    connection: tcp://radio.lan
    channels:
      general: {index: 0}
  airtime: {perHour: 72s}
---
apiVersion: switchyard.dev/v1alpha1
kind: Route
metadata:
  name: meshtastic
spec:
  sources: ["meshtastic:general", "api:meshtastic"]
  destinations: ["meshtastic:general", "api:meshtastic"]
