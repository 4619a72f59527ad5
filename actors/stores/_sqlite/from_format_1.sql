-- Migrates format 1. Messages stay where they are, so this needs no encryption key.
--
-- Every statement of a format 1 worker names the column `expires`. It is `expiry` from here on,
-- so a worker that is still running can neither read nor write.

-- Format 1's `replace` stored a copy of each message that it kept. Where the transcript has the
-- original, the window now points to that, so that the message has one id. A copy of another
-- length had been marked as interrupted, and stays. Encryption adds 29 bytes.
CREATE TEMP TABLE copies (conversation, position, original, PRIMARY KEY (conversation, position));
INSERT INTO copies SELECT conversation, position, (
    SELECT position FROM messages original
    WHERE original.conversation = copy.conversation AND original.position = copy.origin
    AND length(original.body) - 29 * (substr(original.body, 1, 1) = x'01')
        = length(copy.body) - 29 * (substr(copy.body, 1, 1) = x'01')
) FROM messages copy WHERE origin <> position;

UPDATE conversations SET remembered = (
    SELECT json_group_array(json_array(place, place)) FROM (
        SELECT coalesce(original, m.position) AS place
        FROM json_each(remembered) span CROSS JOIN messages m
        ON m.conversation = conversations.id
        AND m.position BETWEEN json_extract(span.value, '$[0]') AND json_extract(span.value, '$[1]')
        LEFT JOIN copies ON copies.conversation = m.conversation AND copies.position = m.position
        ORDER BY m.position
    )
) WHERE id IN (SELECT conversation FROM copies);
DELETE FROM messages
WHERE (conversation, position) IN (SELECT conversation, position FROM copies WHERE original NOTNULL);
UPDATE messages SET origin = NULL
WHERE (conversation, position) IN (SELECT conversation, position FROM copies);

ALTER TABLE messages RENAME COLUMN origin TO said;
ALTER TABLE messages ADD COLUMN alias TEXT;
ALTER TABLE messages ADD COLUMN systems TEXT;
ALTER TABLE messages ADD COLUMN metadata BLOB;

DROP TRIGGER conversation_deleted;
DROP INDEX conversations_by_owner;
DROP INDEX conversations_by_expiry;
-- The legacy rules leave the application's own views and foreign keys pointing at the name.
PRAGMA legacy_alter_table = ON;
ALTER TABLE conversations RENAME TO old_conversations;
PRAGMA legacy_alter_table = OFF;

{schema};

INSERT INTO conversations (
    id, owner, created, updated, deadline, expiry, recency, version, next_position, remembered,
    cut, keys, metadata
)
SELECT id, owner, created, updated, deadline, expires, recency, version, next_position, remembered,
    remembered NOT IN ('[]', '[[0,' || (next_position - 1) || ']]'), keys, metadata
FROM old_conversations;

-- Format 1 guessed which original a copy stood for. Trust that only after the last message that
-- the window lacks.
UPDATE conversations SET intact_from = coalesce((
    SELECT position + 1 FROM messages WHERE conversation = conversations.id AND said IS NOT NULL
    AND NOT EXISTS (SELECT 1 FROM json_each(remembered) WHERE json_extract(value, '$[0]') = position)
    ORDER BY position DESC LIMIT 1
), 0) WHERE id IN (SELECT conversation FROM copies);

DROP TABLE copies;
DROP TABLE old_conversations;
