-- Personal mail. Every table has one shape. Keys, owners and tags are keyed hashes, and all else is in `sealed`.

-- Whoever changes mail holds this row, so positions become visible in order.
CREATE TABLE mail_clock (place bigint NOT NULL);
INSERT INTO mail_clock (place) VALUES (0);

-- Participants, handles, contacts, outboxes and work that is owed.
CREATE TABLE mail_records (
    key    uuid PRIMARY KEY,
    kind   text NOT NULL,
    owner  uuid NOT NULL,
    tag    uuid NOT NULL,
    marks  bigint NOT NULL,
    place  bigint NOT NULL,
    due    bigint,
    sealed bytea NOT NULL
);
CREATE INDEX mail_records_of_owner ON mail_records (owner, kind, place);
CREATE INDEX mail_records_of_tag ON mail_records (tag, kind, place);
CREATE INDEX mail_records_due ON mail_records (kind, due) WHERE due IS NOT NULL;

-- Layer 1: envelopes, byte for byte. A row is never changed, but for its storage key.
CREATE TABLE mail_envelopes (LIKE mail_records, PRIMARY KEY (key));
CREATE INDEX mail_envelopes_of_owner ON mail_envelopes (owner);
CREATE INDEX mail_envelopes_in_order ON mail_envelopes (place);

-- Layer 3: what participants have decided.
CREATE TABLE mail_facts (LIKE mail_records, PRIMARY KEY (key));
CREATE INDEX mail_facts_of_owner ON mail_facts (owner, kind, place);

CREATE TABLE mail_vault (LIKE mail_records, PRIMARY KEY (key));
CREATE INDEX mail_vault_of_owner ON mail_vault (owner, kind, place);
