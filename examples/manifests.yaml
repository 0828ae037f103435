# Hands sensor alarms to a REST client, and lets it publish commands, on a broker at 127.0.0.1:1883.
# Apply it to a running node, or give it to one with --config.
#
#   switchyardctl apply -f examples/manifests.yaml
#   switchyardctl tail api:alarms
#   mosquitto_pub -q 1 -t sensors/ridge/alarm -m smoke

apiVersion: switchyard.dev/v1alpha1
kind: Adapter
metadata:
  name: sensors
spec:
  plugin: mqtt
  config:
    broker: mqtt://127.0.0.1:1883
    topics: [sensors/+/alarm]
---
apiVersion: switchyard.dev/v1alpha1
kind: Route
metadata:
  name: alarms
spec:
  sources: ["sensors:sensors/+/alarm"]
  destinations: ["api:alarms"]
  priority: emergency
---
apiVersion: switchyard.dev/v1alpha1
kind: Route
metadata:
  name: commands
spec:
  sources: ["api:commands"]
  destinations: ["sensors:sensors/commands"]
  # The devices parse the text, so no sender's tag goes in front of it.
  render: {tag: none}
