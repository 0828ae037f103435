-- The same tables as in ../postgres, where the columns are explained.

CREATE TABLE meta (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;
INSERT INTO meta VALUES ('housekeeping', '');

CREATE TABLE messages (
    id     BLOB PRIMARY KEY,
    sealed BLOB NOT NULL
) STRICT;

CREATE TABLE dedup (
    key         BLOB NOT NULL UNIQUE,
    message_id  BLOB NOT NULL,
    fingerprint INTEGER NOT NULL,
    expires_at  INTEGER NOT NULL
) STRICT;
CREATE INDEX dedup_by_expiry ON dedup (expires_at);

-- AUTOINCREMENT, because adapters remember delivery ids and one must never be used twice.
CREATE TABLE deliveries (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    message_id   BLOB NOT NULL,
    priority     INTEGER NOT NULL,
    size         INTEGER NOT NULL,
    attempts     INTEGER NOT NULL DEFAULT 0,
    claim        INTEGER NOT NULL DEFAULT 0,
    created_at   INTEGER NOT NULL,
    updated_at   INTEGER NOT NULL,
    expires_at   INTEGER NOT NULL,
    due_at       INTEGER,
    finished_at  INTEGER,
    route        TEXT NOT NULL,
    destination  TEXT NOT NULL,
    state        TEXT NOT NULL,
    progress     TEXT,
    reason       TEXT,
    presentation TEXT
) STRICT;
CREATE INDEX deliveries_by_message ON deliveries (message_id);
CREATE INDEX deliveries_ready ON deliveries (destination, priority, id) WHERE due_at = 0;
CREATE INDEX deliveries_waiting ON deliveries (due_at) WHERE due_at > 0;
CREATE INDEX deliveries_waiting_by_place ON deliveries (destination, priority, id) WHERE due_at > 0;
CREATE INDEX deliveries_open ON deliveries (expires_at) WHERE finished_at IS NULL;
CREATE INDEX deliveries_delivered ON deliveries (finished_at) WHERE progress IS NOT NULL;
CREATE INDEX deliveries_abandoned ON deliveries (id) WHERE due_at IS NULL AND progress IS NULL;
CREATE INDEX deliveries_abandoned_by_age ON deliveries (finished_at) WHERE due_at IS NULL AND progress IS NULL;

-- There is one writer, so each count is one row.
CREATE TABLE tallies (
    route       TEXT NOT NULL,
    destination TEXT NOT NULL,
    state       TEXT NOT NULL,
    total       INTEGER NOT NULL,
    PRIMARY KEY (destination, route, state)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER tally_inserts AFTER INSERT ON deliveries BEGIN
    INSERT INTO tallies (route, destination, state, total) VALUES (new.route, new.destination, new.state, 1)
        ON CONFLICT DO UPDATE SET total = total + 1;
END;
CREATE TRIGGER tally_updates AFTER UPDATE OF state ON deliveries BEGIN
    UPDATE tallies SET total = total - 1 WHERE destination = old.destination AND route = old.route AND state = old.state;
    INSERT INTO tallies (route, destination, state, total) VALUES (new.route, new.destination, new.state, 1)
        ON CONFLICT DO UPDATE SET total = total + 1;
END;
CREATE TRIGGER tally_deletes AFTER DELETE ON deliveries BEGIN
    UPDATE tallies SET total = total - 1 WHERE destination = old.destination AND route = old.route AND state = old.state;
END;

CREATE TABLE leases (
    lane       TEXT PRIMARY KEY,
    router     TEXT NOT NULL,
    fence      INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    report     TEXT NOT NULL DEFAULT '{}'
) STRICT;

CREATE TABLE checkpoints (
    lane   TEXT NOT NULL,
    key    BLOB NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (lane, key)
) STRICT;

CREATE TABLE configuration (generation INTEGER NOT NULL) STRICT;
INSERT INTO configuration VALUES (0);

CREATE TABLE resources (
    kind   TEXT NOT NULL,
    name   TEXT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (kind, name)
) STRICT;

CREATE TABLE routers (
    id          TEXT PRIMARY KEY,
    generation  INTEGER NOT NULL,
    file_routes TEXT NOT NULL,
    seen_at     INTEGER NOT NULL
) STRICT;

CREATE TABLE tokens (
    name       TEXT PRIMARY KEY,
    hash       BLOB NOT NULL UNIQUE,
    adapter    TEXT,
    created_at INTEGER NOT NULL
) STRICT;
