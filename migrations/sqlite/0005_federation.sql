-- The same table as in ../postgres, where the columns are explained.
CREATE TABLE peer_records (
    key       BLOB PRIMARY KEY,
    stamp     INTEGER NOT NULL,
    forget_at INTEGER,
    kind      TEXT NOT NULL,
    sealed    BLOB NOT NULL
) STRICT;
CREATE INDEX peer_records_by_kind ON peer_records (kind);
CREATE INDEX peer_records_to_forget ON peer_records (forget_at);
