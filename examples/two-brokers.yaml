# One chat across a local broker and a remote one that needs TLS and a password. Change the remote one's address.
#
#   REGIONAL_PASSWORD=... switchyardd --config examples/two-brokers.yaml

node:
  name: two-brokers
  data_dir: .switchyard

plugins:
  local:
    plugin: mqtt
    config:
      broker: mqtt://127.0.0.1:1883
      topics: [chat]
  regional:
    plugin: mqtt
    config:
      broker: mqtts://broker.example:8883
      username: pasadena
      password: ${env:REGIONAL_PASSWORD}
      topics: [chat/pasadena]

routes:
  # No copy goes back to where the message came from, so one route serves both ways.
  - name: chat
    sources: &rooms ["local:chat", "regional:chat/pasadena"]
    destinations: *rooms

# Chat that is hours late is noise.
ttl:
  default: 2h
  emergency: 24h
