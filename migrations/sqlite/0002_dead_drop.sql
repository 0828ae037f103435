-- The same tables as in ../postgres, where the columns are explained.

CREATE TABLE deposits (
    id           BLOB PRIMARY KEY,
    mailbox      BLOB NOT NULL,
    position     INTEGER NOT NULL,
    size         INTEGER NOT NULL,
    share        INTEGER,
    once         INTEGER NOT NULL,
    is_read      INTEGER NOT NULL,
    accepted_at  INTEGER NOT NULL,
    delivered_at INTEGER,
    read_at      INTEGER,
    expires_at   INTEGER NOT NULL,
    corrects     BLOB,
    outlived     BLOB,
    sealed       BLOB NOT NULL
) STRICT;
CREATE INDEX deposits_by_mailbox ON deposits (mailbox, is_read, position);
CREATE INDEX deposits_by_expiry ON deposits (expires_at);
CREATE INDEX deposits_corrections ON deposits (corrects, mailbox, position) WHERE corrects IS NOT NULL;

CREATE TABLE drop_accounts (
    key        BLOB PRIMARY KEY,
    forget_at  INTEGER,
    emptied_at INTEGER,
    state      BLOB NOT NULL
) STRICT;
CREATE INDEX drop_accounts_to_forget ON drop_accounts (forget_at) WHERE forget_at IS NOT NULL;
CREATE INDEX drop_accounts_emptied ON drop_accounts (emptied_at) WHERE emptied_at IS NOT NULL;
