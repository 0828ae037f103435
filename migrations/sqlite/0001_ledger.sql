-- The tables of ../postgres, where the columns are explained, with their own ways to find keys and to keep counts.

CREATE TABLE meta (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;
INSERT INTO meta VALUES ('housekeeping', '');

CREATE TABLE messages (
    id     BLOB PRIMARY KEY,
    sealed BLOB NOT NULL
) STRICT;

-- A key is found through `dedup_index`, or in memory from the row `first_unfiled` on. The row that expires last counts.
CREATE TABLE dedup (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    key         BLOB NOT NULL,
    message_id  BLOB NOT NULL,
    fingerprint INTEGER NOT NULL,
    expires_at  INTEGER NOT NULL
) STRICT;
CREATE INDEX dedup_by_expiry ON dedup (expires_at);

CREATE TABLE dedup_index (
    slot INTEGER NOT NULL,
    row  INTEGER NOT NULL,
    PRIMARY KEY (slot, row)
) STRICT, WITHOUT ROWID;

CREATE TABLE dedup_filing (next_slot INTEGER NOT NULL, first_unfiled INTEGER NOT NULL) STRICT;
INSERT INTO dedup_filing VALUES (0, 0);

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

-- There is one writer, so a queue's counts are one row, and a change of state is one update. A commit adds its own.
CREATE TABLE counts (
    destination TEXT NOT NULL,
    route       TEXT NOT NULL,
    pending     INTEGER NOT NULL DEFAULT 0,
    attempting  INTEGER NOT NULL DEFAULT 0,
    failed      INTEGER NOT NULL DEFAULT 0,
    delivered   INTEGER NOT NULL DEFAULT 0,
    expired     INTEGER NOT NULL DEFAULT 0,
    dead_letter INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (destination, route)
) STRICT, WITHOUT ROWID;

CREATE VIEW tallies (route, destination, state, total) AS
    SELECT route, destination, 'pending', pending FROM counts WHERE pending <> 0 UNION ALL
    SELECT route, destination, 'attempting', attempting FROM counts WHERE attempting <> 0 UNION ALL
    SELECT route, destination, 'failed', failed FROM counts WHERE failed <> 0 UNION ALL
    SELECT route, destination, 'delivered', delivered FROM counts WHERE delivered <> 0 UNION ALL
    SELECT route, destination, 'expired', expired FROM counts WHERE expired <> 0 UNION ALL
    SELECT route, destination, 'dead_letter', dead_letter FROM counts WHERE dead_letter <> 0;

CREATE TRIGGER count_changes AFTER UPDATE OF state ON deliveries WHEN new.destination = old.destination BEGIN
    UPDATE counts SET
        pending = pending + (new.state = 'pending') - (old.state = 'pending'),
        attempting = attempting + (new.state = 'attempting') - (old.state = 'attempting'),
        failed = failed + (new.state = 'failed') - (old.state = 'failed'),
        delivered = delivered + (new.state = 'delivered') - (old.state = 'delivered'),
        expired = expired + (new.state = 'expired') - (old.state = 'expired'),
        dead_letter = dead_letter + (new.state = 'dead_letter') - (old.state = 'dead_letter')
    WHERE destination = old.destination AND route = old.route;
END;
-- Only what is pending afterwards is moved.
CREATE TRIGGER count_moves AFTER UPDATE OF destination ON deliveries WHEN new.destination <> old.destination BEGIN
    UPDATE counts SET
        pending = pending - (old.state = 'pending'),
        attempting = attempting - (old.state = 'attempting'),
        failed = failed - (old.state = 'failed'),
        delivered = delivered - (old.state = 'delivered'),
        expired = expired - (old.state = 'expired'),
        dead_letter = dead_letter - (old.state = 'dead_letter')
    WHERE destination = old.destination AND route = old.route;
    INSERT INTO counts (destination, route, pending) VALUES (new.destination, new.route, 1)
        ON CONFLICT DO UPDATE SET pending = pending + 1;
END;
CREATE TRIGGER count_deletes AFTER DELETE ON deliveries BEGIN
    UPDATE counts SET
        pending = pending - (old.state = 'pending'),
        attempting = attempting - (old.state = 'attempting'),
        failed = failed - (old.state = 'failed'),
        delivered = delivered - (old.state = 'delivered'),
        expired = expired - (old.state = 'expired'),
        dead_letter = dead_letter - (old.state = 'dead_letter')
    WHERE destination = old.destination AND route = old.route;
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
