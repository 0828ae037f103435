# An adapter from another image, whose entry point is a RelayFabric plugin. The plugin needs no change: a sidecar
# gives it the Unix socket that it expects.

apiVersion: v1
kind: Secret
metadata:
  name: radio
  labels:
    # An Adapter can use only the Secrets that have this label.
    switchyard.dev/adapter-secret: "true"
stringData:
  channel-key: change-me
---
apiVersion: switchyard.dev/v1alpha1
kind: Adapter
metadata:
  name: radio
spec:
  config:
    channel_key: ${secret:radio/channel-key}
  pod:
    image: example.org/radio-plugin:1.0
    volume: {size: 100Mi, mountPath: /data}
---
apiVersion: switchyard.dev/v1alpha1
kind: Route
metadata:
  name: to-radio
spec:
  sources: ["api:to-radio"]
  destinations: ["radio:longfast"]
---
apiVersion: switchyard.dev/v1alpha1
kind: Route
metadata:
  name: from-radio
spec:
  sources: ["radio:longfast"]
  destinations: ["api:from-radio"]
