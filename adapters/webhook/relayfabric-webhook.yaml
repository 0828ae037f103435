name: webhook
version: 0.1.0
protocol_version: 1
permissions:
  network: true
  read_settings: [ca_file]
capabilities:
  text: true
  attachments: true
  location: true
