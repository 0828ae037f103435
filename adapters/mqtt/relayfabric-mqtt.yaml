name: mqtt
version: 0.1.0
protocol_version: 1
permissions:
  network: true
  read_settings: [ca_file, client_cert_file, client_key_file]
capabilities:
  text: true
  groups: true
  attachments: true
