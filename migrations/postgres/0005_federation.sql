-- Pinned identities, advertisements, sealing keys and the state of links. Only the service reads `sealed`.
CREATE TABLE peer_records (
    key       uuid PRIMARY KEY,
    -- Differs with each write, so that routers can tell when to read a kind again.
    stamp     bigint NOT NULL,
    forget_at bigint,
    kind      text NOT NULL,
    sealed    bytea NOT NULL
);
CREATE INDEX peer_records_by_kind ON peer_records (kind);
CREATE INDEX peer_records_to_forget ON peer_records (forget_at);
