-- The Postgres migration of the same name explains these.
CREATE TABLE mail_index (
    key    BLOB PRIMARY KEY,
    kind   TEXT NOT NULL,
    owner  BLOB NOT NULL,
    tag    BLOB NOT NULL,
    marks  INTEGER NOT NULL,
    place  INTEGER NOT NULL,
    due    INTEGER,
    sealed BLOB NOT NULL
) STRICT;
CREATE INDEX mail_index_of_owner ON mail_index (owner, kind, place);
CREATE INDEX mail_index_of_tag ON mail_index (tag, kind, place);

CREATE TABLE mail_words (word BLOB NOT NULL, message BLOB NOT NULL, PRIMARY KEY (word, message)) STRICT, WITHOUT ROWID;
CREATE INDEX mail_words_of_message ON mail_words (message);
