name: meshcore
version: 0.1.0
protocol_version: 1
permissions:
  network: true
  serial: true
capabilities:
  text: true
  groups: true
  direct_messages: true
  receipts: true
