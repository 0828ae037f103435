-- The Postgres migration of the same name explains these.
CREATE TABLE authority_clock (version INTEGER NOT NULL) STRICT;
INSERT INTO authority_clock (version) VALUES (0);

CREATE TABLE authority_records (
    key    BLOB PRIMARY KEY,
    kind   TEXT NOT NULL,
    parent BLOB NOT NULL,
    place  INTEGER NOT NULL,
    sealed BLOB NOT NULL
) STRICT;
CREATE INDEX authority_records_of_parent ON authority_records (kind, parent, place);
