-- Format 3. docs/reference/storage-format.md describes the columns. A migration keeps the existing
-- objects that are marked IF NOT EXISTS. Every table has a primary key, or it could not be updated
-- under a publication.

CREATE TABLE IF NOT EXISTS actors_store (
    format integer PRIMARY KEY,
    conversations bigint NOT NULL,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    serial bigint NOT NULL DEFAULT 0
);
INSERT INTO actors_store VALUES (3, 0) ON CONFLICT DO NOTHING;
CREATE SEQUENCE IF NOT EXISTS actors_recency;

CREATE TABLE actors_keys (header bytea PRIMARY KEY);

CREATE TABLE IF NOT EXISTS actors_conversations (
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
    idle_timeout bigint NOT NULL DEFAULT 0,
    numbered bigint NOT NULL DEFAULT 0,
    owner bytea NOT NULL,
    name bytea,
    holder text NOT NULL DEFAULT '',
    waiting text[] NOT NULL DEFAULT '{}',
    receipts text NOT NULL DEFAULT '',
    remembered text NOT NULL DEFAULT '[]',
    details text NOT NULL DEFAULT '[]',
    summary bytea NOT NULL DEFAULT '',
    metadata bytea NOT NULL
) WITH (fillfactor = 45);  -- a batch rewrites neighbouring rows, and each needs room on its page
CREATE INDEX IF NOT EXISTS actors_conversations_expiry_idx ON actors_conversations (expiry);
CREATE INDEX IF NOT EXISTS actors_conversations_owner_recency_idx ON actors_conversations (owner, recency);
CREATE UNIQUE INDEX IF NOT EXISTS actors_conversations_owner_name_idx
    ON actors_conversations (owner, name) WHERE name IS NOT NULL;

CREATE TABLE IF NOT EXISTS actors_messages (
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
CREATE INDEX IF NOT EXISTS actors_messages_conversation_alias_idx
    ON actors_messages (conversation, alias) WHERE alias IS NOT NULL;

CREATE TABLE IF NOT EXISTS actors_owner_counts (owner bytea PRIMARY KEY, conversations bigint NOT NULL);
CREATE TABLE IF NOT EXISTS actors_erasures (owner bytea PRIMARY KEY, through bigint NOT NULL);

CREATE TABLE IF NOT EXISTS actors_outlines (conversation uuid PRIMARY KEY, outline text NOT NULL);

CREATE TABLE actors_workers (id text PRIMARY KEY, until bigint NOT NULL, header bytea NOT NULL);
CREATE TABLE actors_notices (
    worker text NOT NULL,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    conversation uuid NOT NULL,
    subject text,
    PRIMARY KEY (worker, id)
);

-- stores/_watching.py explains these three. Announcements are only ever added and removed, so no
-- writer waits for a watcher.
CREATE TABLE actors_watchers (id text PRIMARY KEY, until bigint NOT NULL, last_poll bigint NOT NULL);
CREATE TABLE actors_watches (owner bytea NOT NULL, watcher text NOT NULL, PRIMARY KEY (owner, watcher));
CREATE TABLE actors_announcements (
    watcher text NOT NULL,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    owner bytea NOT NULL,
    conversation uuid,
    PRIMARY KEY (watcher, id)
);

CREATE TABLE actors_records (
    scope uuid NOT NULL,
    seq bigint NOT NULL,
    due_at bigint,
    expires_at bigint,
    kind text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (scope, kind, key, seq)
);
CREATE INDEX ON actors_records (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX ON actors_records (expires_at) WHERE expires_at IS NOT NULL;
