-- The same as in ../postgres, where the columns are explained.
ALTER TABLE deposits ADD COLUMN is_pending INTEGER NOT NULL DEFAULT 1;
ALTER TABLE deposits ADD COLUMN revision INTEGER;
CREATE INDEX deposits_pending ON deposits (position) WHERE is_pending = 1;
CREATE INDEX deposits_by_revision ON deposits (revision) WHERE revision IS NOT NULL;

CREATE TABLE drop_tombstones (
    id         BLOB PRIMARY KEY,
    revision   INTEGER,
    share      INTEGER,
    expires_at INTEGER NOT NULL,
    cause      TEXT NOT NULL
) STRICT;
CREATE INDEX drop_tombstones_by_revision ON drop_tombstones (revision);
CREATE INDEX drop_tombstones_by_expiry ON drop_tombstones (expires_at);
