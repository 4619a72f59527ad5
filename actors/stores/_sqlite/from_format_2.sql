-- Migrates format 2. Ciphertext is moved as it is, so this needs no encryption key. Every table
-- changes its name, so a worker of an earlier release that is still running can do nothing.
-- schema.py drops the old tables afterwards.

DROP TRIGGER conversation_deleted;
DROP INDEX IF EXISTS messages_by_alias;
-- The application's own views and foreign keys follow these two to their new names. Under the
-- legacy rules they then stay pointing at that name while the table is rebuilt.
ALTER TABLE messages RENAME TO actors_messages;
ALTER TABLE conversations RENAME TO actors_conversations;
PRAGMA legacy_alter_table = ON;
ALTER TABLE actors_conversations RENAME TO actors_old;
PRAGMA legacy_alter_table = OFF;

{schema};

-- The idle timeout was not stored, but the expiry was set from it at the last commit or post.
-- Where `replace` may have been used, nothing older than the window counts as dialogue. Nobody
-- counted the replaces of format 1, whose messages have no `systems`, or those before a restore.
INSERT INTO actors_conversations (
    id, owner, name, created, updated, deadline, expiry, serial, recency, version, generation,
    metadata_version, receipts, next_position, remembered, summary, metadata,
    idle_timeout, numbered, details
)
SELECT id, owner, name, created, updated, deadline, expiry, serial, recency, version, generation,
    metadata_version, receipts, next_position, remembered, summary, metadata,
    iif(active < expiry AND expiry < deadline, expiry - active, 9223372036854775807),
    max(last_post, coalesce((SELECT tried FROM inboxes WHERE conversation = id), 0)),
    (
        SELECT json_array(
            intact_from, json(iif(cut, 'true', 'false')), rewrites,
            json(iif(count(*) > window_size, 'true', 'null')),
            json(iif(max(rewrites OR systems ISNULL OR alias NOTNULL), json_array(
                json_array(json_array(0, next_position - 1)), json(remembered),
                json_group_array(position) FILTER (WHERE said ISNULL)
            ), '[[],[],[]]'))
        ) FROM actors_messages WHERE conversation = old.id
    )
FROM (
    SELECT *, (SELECT coalesce(max(number), 0) FROM posts WHERE conversation = id) AS last_post,
        max(updated, (SELECT coalesce(max(stamp), 0) FROM posts WHERE conversation = id)) AS active,
        (
            SELECT total(json_extract(value, '$[1]') - json_extract(value, '$[0]') + 1)
            FROM json_each(remembered)
        ) AS window_size
    FROM actors_old
) old;

UPDATE actors_store SET (conversations, recency) = (SELECT conversations, recency FROM counters);
INSERT INTO actors_outlines SELECT * FROM outlines;
INSERT INTO actors_erasures SELECT * FROM erasures;
DELETE FROM actors_owner_counts;
INSERT INTO actors_owner_counts SELECT owner, count(*) FROM actors_conversations c
WHERE NOT EXISTS (SELECT 1 FROM erasures WHERE owner = c.owner AND through >= serial) GROUP BY owner;

-- Replies are left behind. They could be followed for only two minutes, and their messages stay.
INSERT OR IGNORE INTO actors_records
SELECT conversation, 'post', '', number, stamp, NULL, body FROM posts
UNION ALL SELECT conversation, 'post key', key, 0, NULL, NULL, x'' FROM post_keys
UNION ALL SELECT conversation, 'attempts', attempts, tried, 0, NULL, x'' FROM inboxes WHERE tried
UNION ALL SELECT conversation, 'pause', '', 0, NULL, not_before, x'' FROM inboxes WHERE tried
UNION ALL SELECT actors_old.id, 'turn key', value, 0, NULL, NULL, x''
FROM actors_old, json_each('[' || replace(json_quote(keys), ' ', '","') || ']') WHERE value <> '';

INSERT INTO actors_keys
SELECT DISTINCT substr(value, 1, CASE substr(value, 1, 1) WHEN x'02' THEN 5 WHEN x'01' THEN 1 ELSE 0 END)
FROM (
    SELECT metadata AS value FROM actors_old UNION ALL SELECT summary FROM actors_old
    UNION ALL SELECT body FROM actors_messages UNION ALL SELECT metadata FROM actors_messages
    UNION ALL SELECT body FROM posts
) WHERE value <> x'';
