-- The same tables as in ../postgres, where the columns are explained.

CREATE TABLE meters (
    key       BLOB PRIMARY KEY,
    forget_at INTEGER NOT NULL,
    state     BLOB NOT NULL
) STRICT;
CREATE INDEX meters_to_forget ON meters (forget_at);

CREATE TABLE chunks (
    key        BLOB PRIMARY KEY,
    size       INTEGER NOT NULL,
    keep_until INTEGER,
    sealed     BLOB NOT NULL
) STRICT;
CREATE INDEX chunks_kept ON chunks (keep_until) WHERE keep_until IS NOT NULL;

CREATE TABLE chunk_uses (
    message_id BLOB NOT NULL,
    key        BLOB NOT NULL,
    PRIMARY KEY (message_id, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX chunk_uses_by_key ON chunk_uses (key);

CREATE TABLE chunk_totals (bytes INTEGER NOT NULL) STRICT;
INSERT INTO chunk_totals (bytes) VALUES (0);

CREATE TABLE native_ids (
    key        BLOB PRIMARY KEY,
    endpoint   BLOB NOT NULL,
    message_id BLOB NOT NULL,
    part       INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    sealed     BLOB NOT NULL
) STRICT;
CREATE INDEX native_ids_by_message ON native_ids (message_id);
CREATE INDEX native_ids_by_expiry ON native_ids (expires_at);

CREATE TABLE refusals (
    id         BLOB PRIMARY KEY,
    refused_at INTEGER NOT NULL,
    adapter    TEXT NOT NULL,
    reason     TEXT NOT NULL,
    detail     TEXT NOT NULL
) STRICT;
