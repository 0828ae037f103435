# The notes with one hashtag, read at api:nostr and written through it. The node makes the key, and keeps it.

apiVersion: switchyard.dev/v1alpha1
kind: Adapter
metadata:
  name: nostr
spec:
  plugin: nostr
  config:
    relays: ["wss://relay.example.org"]
    channels:
      general:
        filter: {"#t": [valley]}
        follow_replies: true
---
apiVersion: switchyard.dev/v1alpha1
kind: Route
metadata:
  name: nostr
spec:
  sources: ["nostr:general", "api:nostr"]
  destinations: ["nostr:general", "api:nostr"]
