name: nostr
version: 0.1.0
protocol_version: 1
permissions:
  network: true
  read_settings: [ca_file]
  write_settings: [identity_file]
capabilities:
  text: true
  groups: true
  direct_messages: true
  replies: true
  reactions: true
