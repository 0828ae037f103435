apiVersion: v2
name: switchyard
description: A message backbone for networks that cannot talk to each other
type: application
version: 0.1.0
appVersion: 0.1.0
# For native sidecars and the preStop sleep.
kubeVersion: ">=1.30.0-0"
keywords: [messaging, mqtt, relayfabric]
