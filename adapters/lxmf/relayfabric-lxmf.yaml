name: lxmf
version: 0.1.0
protocol_version: 1
permissions:
  network: true
  serial: true
  write: [/etc/reticulum, "~/.config/reticulum", "~/.reticulum"]
  folder_settings: [storage]
  existing_folder_settings: [rns_configdir]
capabilities:
  text: true
  groups: true
  direct_messages: true
  attachments: true
  receipts: true
