# One geohash channel, read at api:bitchat and written through it. Phones listen only on the relays nearest to a place,
# so name those, or give `relay_files`.

apiVersion: switchyard.dev/v1alpha1
kind: Adapter
metadata:
  name: bitchat
spec:
  plugin: bitchat
  config:
    relays: ["wss://relay.example.org"]
    channels:
      general: {geohash: 9q5fh, nickname: valley-gateway}
---
apiVersion: switchyard.dev/v1alpha1
kind: Route
metadata:
  name: bitchat
spec:
  sources: ["bitchat:general", "api:bitchat"]
  destinations: ["bitchat:general", "api:bitchat"]
