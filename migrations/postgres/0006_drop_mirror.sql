-- A mirror reads deposits and tombstones in the order of `revision`. Whoever adds or changes a row only leaves it
-- pending. It is numbered afterwards, under the dead drop's lock, so no change can commit behind a mirror's cursor.
ALTER TABLE deposits ADD COLUMN is_pending bigint NOT NULL DEFAULT 1, ADD COLUMN revision bigint;
CREATE INDEX deposits_pending ON deposits (position) WHERE is_pending = 1;
CREATE INDEX deposits_by_revision ON deposits (revision) WHERE revision IS NOT NULL;

-- Deposits that were erased before their time, so that no copy brings one back.
CREATE TABLE drop_tombstones (
    -- Null while it is pending.
    revision   bigint,
    -- The share of the store's allowance that it takes its room from.
    share      bigint,
    -- When the deposit would have expired.
    expires_at bigint NOT NULL,
    id         bytea PRIMARY KEY,
    cause      text NOT NULL
);
CREATE INDEX drop_tombstones_by_revision ON drop_tombstones (revision);
CREATE INDEX drop_tombstones_by_expiry ON drop_tombstones (expires_at);
