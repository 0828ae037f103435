# Forwards everything under field/ to ops/feed, on the broker of mosquitto.yaml.

apiVersion: switchyard.dev/v1alpha1
kind: Adapter
metadata:
  name: mqtt
spec:
  plugin: mqtt
  config:
    broker: mqtt://mosquitto:1883
    topics: ["field/#"]
---
apiVersion: switchyard.dev/v1alpha1
kind: Route
metadata:
  name: field-to-ops
spec:
  sources: ["mqtt:field/#"]
  destinations: ["mqtt:ops/feed"]
