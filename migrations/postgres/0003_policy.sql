-- What each allowance of a quota has been used for. A commit locks the rows that it draws on.
CREATE TABLE meters (
    key       uuid PRIMARY KEY,
    forget_at bigint NOT NULL,
    state     bytea NOT NULL
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0.01);
CREATE INDEX meters_to_forget ON meters (forget_at);

-- The pieces of attachments, each under a keyed hash of its content.
CREATE TABLE chunks (
    key        uuid PRIMARY KEY,
    size       bigint NOT NULL,
    -- Until then an upload stays, whether or not a message refers to it.
    keep_until bigint,
    sealed     bytea NOT NULL
);
ALTER TABLE chunks ALTER COLUMN sealed SET STORAGE EXTERNAL;
CREATE INDEX chunks_kept ON chunks (keep_until) WHERE keep_until IS NOT NULL;

CREATE TABLE chunk_uses (
    message_id uuid NOT NULL,
    key        uuid NOT NULL,
    PRIMARY KEY (message_id, key)
);
CREATE INDEX chunk_uses_by_key ON chunk_uses (key);

-- Its one row is also the lock that is taken to add or collect a chunk.
CREATE TABLE chunk_totals (bytes bigint NOT NULL);
INSERT INTO chunk_totals (bytes) VALUES (0);

-- The ids that networks gave to what was sent to them, so that a reply can be mapped either way.
CREATE TABLE native_ids (
    -- Keyed hashes: of the endpoint with the id, and of the endpoint alone.
    key        uuid PRIMARY KEY,
    endpoint   uuid NOT NULL,
    message_id uuid NOT NULL,
    part       bigint NOT NULL,
    expires_at bigint NOT NULL,
    sealed     bytea NOT NULL
);
CREATE INDEX native_ids_by_message ON native_ids (message_id);
CREATE INDEX native_ids_by_expiry ON native_ids (expires_at);

-- The latest messages that were not taken in. Nothing here is of their content or their sender.
CREATE TABLE refusals (
    id         uuid PRIMARY KEY,
    refused_at bigint NOT NULL,
    adapter    text NOT NULL,
    reason     text NOT NULL,
    detail     text NOT NULL
);
