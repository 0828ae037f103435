-- Two identities that have proven to be one person's. Whoever changes any of these tables holds one advisory lock.
CREATE TABLE links (
    id     bigint PRIMARY KEY,
    -- Keyed hashes of the two identities, and of what the display name looks like.
    a      uuid NOT NULL UNIQUE,
    b      uuid NOT NULL UNIQUE,
    name   uuid NOT NULL UNIQUE,
    -- When it was verified.
    at     bigint NOT NULL,
    sealed bytea NOT NULL
);

-- Links that wait for their codes. No code is here: each is a keyed hash of the id and of its recipient.
CREATE TABLE link_challenges (
    id     bigint PRIMARY KEY,
    a      uuid NOT NULL,
    b      uuid NOT NULL,
    name   uuid NOT NULL,
    -- When it expires.
    at     bigint NOT NULL,
    sealed bytea NOT NULL
);
CREATE INDEX link_challenges_by_a ON link_challenges (a);
CREATE INDEX link_challenges_by_b ON link_challenges (b);
CREATE INDEX link_challenges_by_expiry ON link_challenges (at);

-- The rates of commands and of codes, and what came of each recent command. Only the service reads `state`.
CREATE TABLE command_records (
    key       uuid PRIMARY KEY,
    forget_at bigint NOT NULL,
    state     bytea NOT NULL
);
CREATE INDEX command_records_to_forget ON command_records (forget_at);
