# A public chat between a radio and an MQTT broker at 127.0.0.1:1883, with the usual limits.
# The radio's own plugin attaches as `radio`.
#
#   switchyardd --config examples/public-node.yaml --data-dir data
#
# `switchyardctl apply -f` and `kubectl apply -f` take it too.

apiVersion: switchyard.dev/v1alpha1
kind: Adapter
metadata:
  name: radio
spec:
  # This limits its text to 237 bytes, and turns images and video into notes.
  protocol: meshtastic
  aliasPrefix: MESH
---
apiVersion: switchyard.dev/v1alpha1
kind: Adapter
metadata:
  name: broker
spec:
  plugin: mqtt
  config:
    broker: mqtt://127.0.0.1:1883
    topics: [chat/regional]
---
# This makes the node public. A Route to or from any other adapter, `api` included, is refused.
apiVersion: switchyard.dev/v1alpha1
kind: PublicService
metadata:
  name: regional-chat
spec:
  type: chat
  ingress: [radio, broker]
  egress: [radio, broker]
  maxTtl: 6h
---
apiVersion: switchyard.dev/v1alpha1
kind: Policy
metadata:
  name: low-bandwidth-radio
spec:
  match:
    destinationProtocols: [meshtastic, meshcore]
  rules:
    maxPayloadBytes: 200
    maxParts: 3
    attachments: reject
    dropTypes: [telemetry]
---
apiVersion: switchyard.dev/v1alpha1
kind: Policy
metadata:
  name: no-abuse
spec:
  match:
    trust: {ingress: untrusted}
    content: [malformed-unicode, dangerous-command]
  rules:
    action: deny
---
apiVersion: switchyard.dev/v1alpha1
kind: Quota
metadata:
  name: per-sender
spec:
  per: [sender]
  ingress:
    - {messages: 10, period: 1m}
    - {bytes: 50000, period: 1h}
---
apiVersion: switchyard.dev/v1alpha1
kind: Quota
metadata:
  name: airtime
spec:
  match:
    destinations: ["radio:#"]
  egress:
    - {messages: 20, period: 1m}
  maxQueued: 500
---
apiVersion: switchyard.dev/v1alpha1
kind: Quota
metadata:
  name: attachments
spec:
  maxStoredBytes: 1000000000
---
apiVersion: switchyard.dev/v1alpha1
kind: Route
metadata:
  name: regional-chat
spec:
  sources: ["radio:longfast", "broker:chat/regional"]
  destinations: ["radio:longfast", "broker:chat/regional"]
  trust: {ingress: untrusted, gateway: trusted, destination: external}
  # Should one of these go, the route holds its messages and does not run without it.
  policies: [low-bandwidth-radio, no-abuse]
  commands: [help, status]
