-- Format 2. docs/format.md describes the columns. A migration keeps the tables that say IF NOT EXISTS.

CREATE TABLE IF NOT EXISTS counters (conversations INTEGER NOT NULL, recency INTEGER NOT NULL) STRICT;
INSERT INTO counters SELECT 0, 0 WHERE NOT EXISTS (SELECT 1 FROM counters);

CREATE TABLE conversations (
    id BLOB PRIMARY KEY,
    owner BLOB NOT NULL,
    name BLOB,
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL DEFAULT 0,
    deadline INTEGER NOT NULL,
    expiry INTEGER NOT NULL DEFAULT 0,
    serial INTEGER NOT NULL DEFAULT 0,
    recency INTEGER NOT NULL DEFAULT 0,
    holder TEXT NOT NULL DEFAULT '',
    waiting TEXT NOT NULL DEFAULT '',
    version INTEGER NOT NULL DEFAULT 0,
    generation INTEGER NOT NULL DEFAULT 0,
    metadata_version INTEGER NOT NULL DEFAULT 0,
    receipts TEXT NOT NULL DEFAULT '',
    next_position INTEGER NOT NULL DEFAULT 0,
    remembered TEXT NOT NULL DEFAULT '[]',
    intact_from INTEGER NOT NULL DEFAULT 0,
    cut INTEGER NOT NULL DEFAULT 0,
    keys TEXT NOT NULL DEFAULT '',
    rewrites INTEGER NOT NULL DEFAULT 0,
    summary BLOB NOT NULL DEFAULT x'',
    metadata BLOB NOT NULL DEFAULT x''
) STRICT;
CREATE INDEX conversations_by_owner ON conversations (owner, recency);
CREATE UNIQUE INDEX conversations_by_name ON conversations (owner, name) WHERE name IS NOT NULL;
CREATE INDEX conversations_by_expiry ON conversations (expiry);

CREATE TABLE owner_counts (
    owner BLOB PRIMARY KEY,
    conversations INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE erasures (owner BLOB PRIMARY KEY, through INTEGER NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS messages (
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
CREATE INDEX messages_by_alias ON messages (conversation, alias) WHERE alias IS NOT NULL;

CREATE TABLE outlines (conversation BLOB PRIMARY KEY, outline TEXT NOT NULL) STRICT;

CREATE TABLE workers (id TEXT PRIMARY KEY, until INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE notices (worker TEXT NOT NULL, conversation BLOB NOT NULL, reply TEXT) STRICT;

CREATE TABLE replies (
    conversation BLOB NOT NULL,
    id TEXT NOT NULL,
    parent_id TEXT,
    key TEXT,
    ended INTEGER NOT NULL DEFAULT 0,
    until INTEGER,
    total INTEGER NOT NULL DEFAULT 0,
    progress BLOB NOT NULL,
    UNIQUE (conversation, id)
) STRICT;
CREATE INDEX replies_by_end ON replies (until);

CREATE TABLE events (
    conversation BLOB NOT NULL,
    reply TEXT NOT NULL,
    total INTEGER NOT NULL,
    body BLOB NOT NULL,
    UNIQUE (conversation, reply, total)
) STRICT;

CREATE TABLE inboxes (
    conversation BLOB PRIMARY KEY,
    oldest INTEGER NOT NULL,
    newest INTEGER NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    tried INTEGER NOT NULL DEFAULT 0,
    not_before INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

CREATE TABLE posts (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation BLOB NOT NULL,
    stamp INTEGER NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX posts_by_conversation ON posts (conversation);

CREATE TABLE post_keys (
    conversation BLOB NOT NULL,
    key TEXT NOT NULL,
    stamp INTEGER NOT NULL,
    PRIMARY KEY (conversation, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX post_keys_by_age ON post_keys (stamp);

CREATE TRIGGER reply_deleted AFTER DELETE ON replies BEGIN
    DELETE FROM events WHERE conversation = old.conversation AND reply = old.id;
END;

CREATE TRIGGER conversation_created AFTER INSERT ON conversations BEGIN
    INSERT INTO owner_counts VALUES (new.owner, 1)
        ON CONFLICT DO UPDATE SET conversations = conversations + 1;
END;

CREATE TRIGGER conversation_deleted AFTER DELETE ON conversations BEGIN
    DELETE FROM messages WHERE conversation = old.id;
    DELETE FROM outlines WHERE conversation = old.id;
    DELETE FROM replies WHERE conversation = old.id;
    DELETE FROM inboxes WHERE conversation = old.id;
    DELETE FROM posts WHERE conversation = old.id;
    DELETE FROM post_keys WHERE conversation = old.id;
    INSERT INTO notices SELECT substr(old.holder, 1, instr(old.holder, '.') - 1), old.id, NULL
        WHERE old.holder <> '';
    UPDATE counters SET conversations = conversations - 1;
    UPDATE owner_counts SET conversations = conversations - 1 WHERE owner = old.owner
        AND NOT EXISTS (SELECT 1 FROM erasures WHERE owner = old.owner AND through >= old.serial);
    DELETE FROM owner_counts WHERE owner = old.owner AND conversations = 0;
END;
