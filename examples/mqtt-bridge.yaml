# Forwards everything published under field/ to ops/feed, on a broker at 127.0.0.1:1883.
#
#   switchyardd --config examples/mqtt-bridge.yaml
#   mosquitto_sub -t ops/feed
#   mosquitto_pub -q 1 -t field/team-1 -m 'bridge is out on route 9'

node:
  name: mqtt-bridge
  data_dir: .switchyard

plugins:
  mqtt:
    plugin: mqtt
    config:
      broker: mqtt://127.0.0.1:1883
      topics: ["field/#"]

routes:
  - name: field-to-ops
    sources: ["mqtt:field/#"]
    destinations: ["mqtt:ops/feed"]
