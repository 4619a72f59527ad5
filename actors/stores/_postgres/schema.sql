-- Format 2. docs/format.md describes the columns.
--
-- Every table has a primary key, or it could not be updated under a publication.

CREATE TABLE actors_store (format integer PRIMARY KEY, conversations bigint NOT NULL);
INSERT INTO actors_store VALUES (2, 0);
CREATE SEQUENCE actors_recency;

CREATE TABLE actors_conversations (
    id uuid PRIMARY KEY,
    created bigint NOT NULL,
    updated bigint NOT NULL,
    deadline bigint NOT NULL,
    expiry bigint NOT NULL,
    recency bigint NOT NULL DEFAULT nextval('actors_recency'),
    serial bigint NOT NULL DEFAULT nextval('actors_recency'),
    version bigint NOT NULL DEFAULT 0,
    next_position bigint NOT NULL DEFAULT 0,
    generation bigint NOT NULL DEFAULT 0,
    metadata_version bigint NOT NULL DEFAULT 0,
    intact_from bigint NOT NULL DEFAULT 0,
    rewrites bigint NOT NULL DEFAULT 0,
    cut boolean NOT NULL DEFAULT false,
    owner bytea NOT NULL,
    name bytea,
    holder text NOT NULL DEFAULT '',
    waiting text[] NOT NULL DEFAULT '{}',
    receipts text NOT NULL DEFAULT '',
    remembered text NOT NULL DEFAULT '[]',
    keys text NOT NULL DEFAULT '',
    summary bytea NOT NULL DEFAULT '',
    metadata bytea NOT NULL
) WITH (fillfactor = 45);  -- a batch rewrites neighbouring rows, and each needs room on its page
CREATE INDEX ON actors_conversations (expiry);

CREATE TABLE actors_messages (
    conversation uuid NOT NULL,
    position bigint NOT NULL,
    time bigint NOT NULL,
    said boolean NOT NULL DEFAULT true,
    alias text,
    systems text,
    metadata bytea,
    body bytea NOT NULL,
    PRIMARY KEY (conversation, position)
);

-- New in format 2.

CREATE INDEX ON actors_conversations (owner, recency);
CREATE UNIQUE INDEX ON actors_conversations (owner, name) WHERE name IS NOT NULL;
CREATE INDEX ON actors_messages (conversation, alias) WHERE alias IS NOT NULL;

CREATE TABLE actors_owner_counts (owner bytea PRIMARY KEY, conversations bigint NOT NULL);
CREATE TABLE actors_erasures (owner bytea PRIMARY KEY, through bigint NOT NULL);

CREATE TABLE actors_outlines (conversation uuid PRIMARY KEY, outline text NOT NULL);

CREATE TABLE actors_workers (id text PRIMARY KEY, until bigint NOT NULL);
CREATE TABLE actors_notices (
    worker text NOT NULL,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    conversation uuid NOT NULL,
    reply text,
    PRIMARY KEY (worker, id)
);

CREATE TABLE actors_replies (
    conversation uuid NOT NULL,
    until bigint,
    total bigint NOT NULL DEFAULT 0,
    ended boolean NOT NULL DEFAULT false,
    id text NOT NULL,
    parent_id text,
    key text,
    progress bytea NOT NULL,
    PRIMARY KEY (conversation, id)
);
CREATE INDEX ON actors_replies (until);

CREATE TABLE actors_events (
    conversation uuid NOT NULL,
    total bigint NOT NULL,
    reply text NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (conversation, reply, total),
    FOREIGN KEY (conversation, reply) REFERENCES actors_replies ON DELETE CASCADE
);

CREATE TABLE actors_inboxes (
    conversation uuid PRIMARY KEY,
    oldest bigint NOT NULL,
    newest bigint NOT NULL,
    attempts bigint NOT NULL DEFAULT 0,
    tried bigint NOT NULL DEFAULT 0,
    not_before bigint NOT NULL DEFAULT 0
);

CREATE TABLE actors_posts (
    conversation uuid NOT NULL,
    number bigint NOT NULL DEFAULT nextval('actors_recency'),
    stamp bigint NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (conversation, number)
);

CREATE TABLE actors_post_keys (
    conversation uuid NOT NULL,
    stamp bigint NOT NULL,
    key text NOT NULL,
    PRIMARY KEY (conversation, key)
);
CREATE INDEX ON actors_post_keys (stamp);
