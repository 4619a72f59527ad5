-- Brings format 1 to where from_format_2.sql begins. Messages stay where they are.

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

ALTER TABLE conversations RENAME COLUMN expires TO expiry;
ALTER TABLE conversations ADD COLUMN name BLOB;
ALTER TABLE conversations ADD COLUMN serial INTEGER DEFAULT 0;
ALTER TABLE conversations ADD COLUMN generation INTEGER DEFAULT 0;
ALTER TABLE conversations ADD COLUMN metadata_version INTEGER DEFAULT 0;
ALTER TABLE conversations ADD COLUMN intact_from INTEGER DEFAULT 0;
ALTER TABLE conversations ADD COLUMN cut INTEGER DEFAULT 1;
ALTER TABLE conversations ADD COLUMN rewrites INTEGER DEFAULT 0;
ALTER TABLE conversations ADD COLUMN receipts TEXT DEFAULT '';
ALTER TABLE conversations ADD COLUMN summary BLOB DEFAULT x'';
UPDATE conversations SET cut = 0 WHERE remembered IN ('[]', json_array(json_array(0, next_position - 1)));

-- Format 1 guessed which original a copy stood for. Trust that only after the last message that
-- the window lacks.
UPDATE conversations SET intact_from = coalesce((
    SELECT position + 1 FROM messages WHERE conversation = conversations.id AND said IS NOT NULL
    AND NOT EXISTS (SELECT 1 FROM json_each(remembered) WHERE json_extract(value, '$[0]') = position)
    ORDER BY position DESC LIMIT 1
), 0) WHERE id IN (SELECT conversation FROM copies);

DROP TABLE copies;

-- Temporary, so that they hide any tables of the application's that have these names.
CREATE TEMP TABLE erasures (owner, through);
CREATE TEMP TABLE outlines (conversation, outline);
CREATE TEMP TABLE inboxes (conversation, attempts, tried, not_before);
CREATE TEMP TABLE posts (conversation, number, stamp, body);
CREATE TEMP TABLE post_keys (conversation, key);
