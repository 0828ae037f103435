name: signal
version: 0.1.0
protocol_version: 1
permissions:
  network: true
  folder_settings: [attachment_dir]
  socket_settings: [rpc_url]
capabilities:
  text: true
  groups: true
  direct_messages: true
  attachments: true
  replies: true
  reactions: true
  edits: true
  receipts: true
