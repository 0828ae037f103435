CREATE TABLE deposits (
    -- A keyed hash of its claim key and namespace.
    mailbox      uuid NOT NULL,
    -- Grows in the order of commits, so a cursor never passes over a deposit.
    position     bigint NOT NULL,
    -- What it takes of its allowances, and which of their shares it takes that from.
    size         bigint NOT NULL,
    share        bigint,
    once         bigint NOT NULL,
    is_read      bigint NOT NULL,
    accepted_at  bigint NOT NULL,
    delivered_at bigint,
    read_at      bigint,
    expires_at   bigint NOT NULL,
    -- It starts with the time.
    id           bytea PRIMARY KEY,
    corrects     bytea,
    -- The last of its corrections that expired or was read once.
    outlived     bytea,
    sealed       bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02);
ALTER TABLE deposits ALTER COLUMN sealed SET STORAGE EXTERNAL;
CREATE INDEX deposits_by_mailbox ON deposits (mailbox, is_read, position);
CREATE INDEX deposits_by_expiry ON deposits (expires_at);
CREATE INDEX deposits_corrections ON deposits (corrects, mailbox, position) WHERE corrects IS NOT NULL;

-- The dead drop's small records: allowances, rates, counts, spent nonces and the memory of emptied claim keys. Only the
-- service reads `state`. Whoever changes any of them, or adds or erases a deposit, first locks the row of the totals.
CREATE TABLE drop_accounts (
    key        uuid PRIMARY KEY,
    forget_at  bigint,
    -- Set while a mailbox holds nothing.
    emptied_at bigint,
    state      bytea NOT NULL
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.02);
-- Every commit rewrites the largest, which must not go through TOAST.
ALTER TABLE drop_accounts ALTER COLUMN state SET STORAGE PLAIN;
CREATE INDEX drop_accounts_to_forget ON drop_accounts (forget_at) WHERE forget_at IS NOT NULL;
CREATE INDEX drop_accounts_emptied ON drop_accounts (emptied_at) WHERE emptied_at IS NOT NULL;
INSERT INTO drop_accounts (key, state) VALUES ('00000000-0000-0000-0000-000000000000', '');
