# Runs a plugin of your own, here one on the RelayFabric Python SDK, for a slow link that takes short messages.
# Check the plugin first: switchyardctl plugin test python3 radio.py
#
#   switchyardd --config examples/own-plugin.yaml
#   switchyardctl --socket .switchyard/admin.sock send api:operator 'net starts at 19:00'

node:
  name: own-plugin
  data_dir: .switchyard

plugins:
  radio:
    command: python3 radio.py
    config:
      port: /dev/ttyUSB0
    max_payload_bytes: 200
    # One transmission at a time, and it may be slow.
    window: 1
    send_timeout: 2m
    retry:
      delays: [30s, 5m]
      max_attempts: 4

routes:
  - name: to-air
    sources: ["api:operator"]
    destinations: ["radio:ops"]
  - name: from-air
    sources: ["radio:#"]
    destinations: ["api:log"]
