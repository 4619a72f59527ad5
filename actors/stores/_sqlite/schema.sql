-- Format 3. docs/reference/storage-format.md describes the columns.
-- A migration keeps the table that says IF NOT EXISTS.

CREATE TABLE actors_store (
    format INTEGER NOT NULL,
    id TEXT NOT NULL,
    conversations INTEGER NOT NULL,
    recency INTEGER NOT NULL
) STRICT;
INSERT INTO actors_store VALUES (3, lower(hex(randomblob(16))), 0, 0);

CREATE TABLE actors_keys (header BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;

CREATE TABLE actors_conversations (
    id BLOB PRIMARY KEY,
    owner BLOB NOT NULL,
    name BLOB,
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL DEFAULT 0,
    deadline INTEGER NOT NULL,
    idle_timeout INTEGER NOT NULL DEFAULT 0,
    expiry INTEGER NOT NULL DEFAULT 0,
    serial INTEGER NOT NULL,
    recency INTEGER NOT NULL DEFAULT 0,
    holder TEXT NOT NULL DEFAULT '',
    waiting TEXT NOT NULL DEFAULT '',
    version INTEGER NOT NULL DEFAULT 0,
    generation INTEGER NOT NULL,
    metadata_version INTEGER NOT NULL DEFAULT 0,
    numbered INTEGER NOT NULL,
    receipts TEXT NOT NULL DEFAULT '',
    next_position INTEGER NOT NULL DEFAULT 0,
    remembered TEXT NOT NULL DEFAULT '[]',
    details TEXT NOT NULL DEFAULT '[]',
    summary BLOB NOT NULL DEFAULT x'',
    metadata BLOB NOT NULL DEFAULT x''
) STRICT;
CREATE INDEX actors_by_owner ON actors_conversations (owner, recency);
CREATE UNIQUE INDEX actors_by_name ON actors_conversations (owner, name) WHERE name IS NOT NULL;
CREATE INDEX actors_by_expiry ON actors_conversations (expiry);

CREATE TABLE actors_owner_counts (
    owner BLOB PRIMARY KEY,
    conversations INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE actors_erasures (owner BLOB PRIMARY KEY, through INTEGER NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS actors_messages (
    conversation BLOB NOT NULL,
    position INTEGER NOT NULL,
    time INTEGER NOT NULL,
    said INTEGER,
    body BLOB NOT NULL,
    alias TEXT,
    systems TEXT,
    metadata BLOB,
    UNIQUE (conversation, position)
) STRICT;
CREATE INDEX actors_by_alias ON actors_messages (conversation, alias) WHERE alias IS NOT NULL;

CREATE TABLE actors_outlines (conversation BLOB PRIMARY KEY, outline TEXT NOT NULL) STRICT;

CREATE TABLE actors_records (
    scope BLOB NOT NULL,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    seq INTEGER NOT NULL,
    due_at INTEGER,
    expires_at INTEGER,
    body BLOB NOT NULL,
    UNIQUE (scope, kind, key, seq)
) STRICT;
CREATE INDEX actors_due ON actors_records (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX actors_expiring ON actors_records (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE actors_workers (
    id TEXT PRIMARY KEY,
    until INTEGER NOT NULL,
    header BLOB NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE actors_notices (worker TEXT NOT NULL, conversation BLOB NOT NULL, subject TEXT) STRICT;

-- stores/_watching.py explains these three.
CREATE TABLE actors_watchers (
    id TEXT PRIMARY KEY,
    until INTEGER NOT NULL,
    last_poll INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE actors_watches (
    owner BLOB NOT NULL,
    watcher TEXT NOT NULL,
    PRIMARY KEY (owner, watcher)
) STRICT, WITHOUT ROWID;
CREATE TABLE actors_announcements (
    watcher TEXT NOT NULL,
    id TEXT NOT NULL DEFAULT (hex(randomblob(12))),
    owner BLOB NOT NULL,
    conversation BLOB,
    PRIMARY KEY (watcher, id)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER actors_created AFTER INSERT ON actors_conversations BEGIN
    INSERT INTO actors_owner_counts VALUES (new.owner, 1)
        ON CONFLICT DO UPDATE SET conversations = conversations + 1;
END;

CREATE TRIGGER actors_deleted AFTER DELETE ON actors_conversations BEGIN
    DELETE FROM actors_messages WHERE conversation = old.id;
    DELETE FROM actors_outlines WHERE conversation = old.id;
    INSERT INTO actors_announcements (watcher, owner, conversation)
        SELECT watcher, owner, old.id FROM actors_watches WHERE owner = old.owner;
    DELETE FROM actors_records WHERE scope = old.id;
    INSERT INTO actors_notices SELECT substr(old.holder, 1, instr(old.holder, '.') - 1), old.id, NULL
        WHERE old.holder <> '';
    UPDATE actors_store SET conversations = conversations - 1;
    UPDATE actors_owner_counts SET conversations = conversations - 1 WHERE owner = old.owner
        AND NOT EXISTS (SELECT 1 FROM actors_erasures WHERE owner = old.owner AND through >= old.serial);
    DELETE FROM actors_owner_counts WHERE owner = old.owner AND conversations = 0;
END;
