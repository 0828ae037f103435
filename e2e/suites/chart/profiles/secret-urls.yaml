# Each server's URL, with its credentials, is in a Secret.

postgres:
  mode: external
  external:
    urlSecret: {name: db, key: dsn}
nats:
  mode: external
  external:
    urlSecret: {name: bus, key: servers}
