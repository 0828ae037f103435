-- Its roles and endpoints, as JSON. Null for a token that has only its adapter, or else is an administrator's.
ALTER TABLE tokens ADD COLUMN scope text, ADD COLUMN expires_at bigint;

-- The fingerprints of its storage keys, with spaces between. The first is the one that it encrypts with.
ALTER TABLE routers ADD COLUMN storage_keys text NOT NULL DEFAULT '';

-- What each of the latest generations changed. `sealed` is the resource as it was before, if it was there.
CREATE TABLE resource_history (
    generation bigint NOT NULL,
    changed_at bigint NOT NULL,
    is_deleted bigint NOT NULL,
    kind       text NOT NULL,
    name       text NOT NULL,
    actor      text NOT NULL,
    sealed     bytea,
    PRIMARY KEY (generation, kind, name)
);

-- Each `hash` is keyed, and covers its row and the hash before it.
CREATE TABLE audit (
    seq     bigint PRIMARY KEY,
    at      bigint NOT NULL,
    repeats bigint NOT NULL,
    actor   text NOT NULL,
    action  text NOT NULL,
    subject text NOT NULL,
    detail  text NOT NULL,
    hash    bytea NOT NULL
);

-- Where the chain begins and ends, under a keyed hash, so that cutting either end shows. Its one row is the writers' lock.
CREATE TABLE audit_ends (
    dropped      bigint NOT NULL,
    dropped_hash bytea NOT NULL,
    last         bigint NOT NULL,
    last_hash    bytea NOT NULL,
    proof        bytea NOT NULL
);
INSERT INTO audit_ends VALUES (0, '', 0, '', '');
