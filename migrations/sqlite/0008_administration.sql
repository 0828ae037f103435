-- The Postgres migration of the same name explains these.
ALTER TABLE tokens ADD COLUMN scope TEXT;
ALTER TABLE tokens ADD COLUMN expires_at INTEGER;
ALTER TABLE routers ADD COLUMN storage_keys TEXT NOT NULL DEFAULT '';

CREATE TABLE resource_history (
    generation INTEGER NOT NULL,
    changed_at INTEGER NOT NULL,
    is_deleted INTEGER NOT NULL,
    kind       TEXT NOT NULL,
    name       TEXT NOT NULL,
    actor      TEXT NOT NULL,
    sealed     BLOB,
    PRIMARY KEY (generation, kind, name)
) STRICT;

CREATE TABLE audit (
    seq     INTEGER PRIMARY KEY,
    at      INTEGER NOT NULL,
    repeats INTEGER NOT NULL,
    actor   TEXT NOT NULL,
    action  TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail  TEXT NOT NULL,
    hash    BLOB NOT NULL
) STRICT;

CREATE TABLE audit_ends (
    dropped      INTEGER NOT NULL,
    dropped_hash BLOB NOT NULL,
    last         INTEGER NOT NULL,
    last_hash    BLOB NOT NULL,
    proof        BLOB NOT NULL
) STRICT;
INSERT INTO audit_ends VALUES (0, x'', 0, x'', x'');
