# This site's settings, adapters and local routes. After a change, run `systemctl reload switchyard-edge`.
# Every .yaml file in this folder is read. `switchyard-edge join` adds one for the backbone.
node:
  name: edge

# plugins:
#   mqtt:
#     plugin: mqtt
#     config:
#       broker: mqtt://localhost
#       topics: ["radio/heard"]
#
# routes:
#   - name: local
#     sources: ["mqtt:radio/heard"]
#     destinations: ["mqtt:radio/say"]
