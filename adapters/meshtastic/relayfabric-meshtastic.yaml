name: meshtastic
version: 0.1.0
protocol_version: 1
permissions:
  network: true
  serial: true
  read_settings: [ca_file]
capabilities:
  text: true
  groups: true
  direct_messages: true
  replies: true
  reactions: true
