# An LXMF address on Kubernetes, which reaches Reticulum through a transport node. Its channel is read at api:lxmf and
# written through it. Build the image first: docker build -t switchyard-lxmf:0.1.0 adapters/lxmf

apiVersion: switchyard.dev/v1alpha1
kind: Adapter
metadata:
  name: lxmf
spec:
  plugin: lxmf
  config:
    storage: /data/lxmf
    display_name: Valley gateway
    interfaces:
      hub: {type: TCPClientInterface, target_host: reticulum.lan, target_port: 4242}
    channels:
      - name: general
        members: ["cf0b2a4a8d2a0b6978b71290da7cc80e"]
  pod:
    image: switchyard-lxmf:0.1.0
    attach: direct
    # It holds the key, and so the address.
    volume: {size: 1Gi, mountPath: /data}
---
apiVersion: switchyard.dev/v1alpha1
kind: Route
metadata:
  name: lxmf
spec:
  sources: ["lxmf:general", "api:lxmf"]
  destinations: ["lxmf:general", "api:lxmf"]
