-- The same tables as in ../postgres, where the columns are explained.

CREATE TABLE links (
    id     INTEGER PRIMARY KEY,
    a      BLOB NOT NULL UNIQUE,
    b      BLOB NOT NULL UNIQUE,
    name   BLOB NOT NULL UNIQUE,
    at     INTEGER NOT NULL,
    sealed BLOB NOT NULL
) STRICT;

CREATE TABLE link_challenges (
    id     INTEGER PRIMARY KEY,
    a      BLOB NOT NULL,
    b      BLOB NOT NULL,
    name   BLOB NOT NULL,
    at     INTEGER NOT NULL,
    sealed BLOB NOT NULL
) STRICT;
CREATE INDEX link_challenges_by_a ON link_challenges (a);
CREATE INDEX link_challenges_by_b ON link_challenges (b);
CREATE INDEX link_challenges_by_expiry ON link_challenges (at);

CREATE TABLE command_records (
    key       BLOB PRIMARY KEY,
    forget_at INTEGER NOT NULL,
    state     BLOB NOT NULL
) STRICT;
CREATE INDEX command_records_to_forget ON command_records (forget_at);
