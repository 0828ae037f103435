-- The Postgres migration of the same name explains these.
CREATE TABLE mail_clock (place INTEGER NOT NULL) STRICT;
INSERT INTO mail_clock (place) VALUES (0);

CREATE TABLE mail_records (
    key    BLOB PRIMARY KEY,
    kind   TEXT NOT NULL,
    owner  BLOB NOT NULL,
    tag    BLOB NOT NULL,
    marks  INTEGER NOT NULL,
    place  INTEGER NOT NULL,
    due    INTEGER,
    sealed BLOB NOT NULL
) STRICT;
CREATE INDEX mail_records_of_owner ON mail_records (owner, kind, place);
CREATE INDEX mail_records_of_tag ON mail_records (tag, kind, place);
CREATE INDEX mail_records_due ON mail_records (kind, due) WHERE due IS NOT NULL;

CREATE TABLE mail_envelopes (
    key    BLOB PRIMARY KEY,
    kind   TEXT NOT NULL,
    owner  BLOB NOT NULL,
    tag    BLOB NOT NULL,
    marks  INTEGER NOT NULL,
    place  INTEGER NOT NULL,
    due    INTEGER,
    sealed BLOB NOT NULL
) STRICT;
CREATE INDEX mail_envelopes_of_owner ON mail_envelopes (owner);
CREATE INDEX mail_envelopes_in_order ON mail_envelopes (place);

CREATE TABLE mail_facts (
    key    BLOB PRIMARY KEY,
    kind   TEXT NOT NULL,
    owner  BLOB NOT NULL,
    tag    BLOB NOT NULL,
    marks  INTEGER NOT NULL,
    place  INTEGER NOT NULL,
    due    INTEGER,
    sealed BLOB NOT NULL
) STRICT;
CREATE INDEX mail_facts_of_owner ON mail_facts (owner, kind, place);

CREATE TABLE mail_vault (
    key    BLOB PRIMARY KEY,
    kind   TEXT NOT NULL,
    owner  BLOB NOT NULL,
    tag    BLOB NOT NULL,
    marks  INTEGER NOT NULL,
    place  INTEGER NOT NULL,
    due    INTEGER,
    sealed BLOB NOT NULL
) STRICT;
CREATE INDEX mail_vault_of_owner ON mail_vault (owner, kind, place);
