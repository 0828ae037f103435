-- Layer 2, which follows from the other two. A reindex drops these tables, and runs this file again.
CREATE TABLE mail_index (LIKE mail_records, PRIMARY KEY (key));
CREATE INDEX mail_index_of_owner ON mail_index (owner, kind, place);
CREATE INDEX mail_index_of_tag ON mail_index (tag, kind, place);

CREATE TABLE mail_words (word uuid NOT NULL, message uuid NOT NULL, PRIMARY KEY (word, message));
CREATE INDEX mail_words_of_message ON mail_words (message);
