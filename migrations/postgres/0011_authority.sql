-- The authority record of ephemeral signals: scopes, their cuts, accounts, and how long each peer's word holds.
-- No signal is ever stored. Keys and parents are keyed hashes.

-- Whoever changes the record holds this row, and raises it.
CREATE TABLE authority_clock (version bigint NOT NULL);
INSERT INTO authority_clock (version) VALUES (0);

CREATE TABLE authority_records (
    key    uuid PRIMARY KEY,
    kind   text NOT NULL,
    parent uuid NOT NULL,
    place  bigint NOT NULL,
    sealed bytea NOT NULL
);
CREATE INDEX authority_records_of_parent ON authority_records (kind, parent, place);
