-- Brings format 1 to where from_format_2.sql begins. Messages stay where they are.

DROP FUNCTION actors_flush, actors_deleted, actors_create, actors_remembered, actors_save CASCADE;

ALTER TABLE actors_store ADD PRIMARY KEY (format);

ALTER TABLE actors_conversations RENAME expires TO expiry;
ALTER INDEX IF EXISTS actors_conversations_expires_idx RENAME TO actors_conversations_expiry_idx;
DROP INDEX IF EXISTS actors_conversations_owner_idx;
ALTER TABLE actors_conversations
    DROP revision, DROP fence, DROP until, DROP committed, DROP holder, DROP hold, DROP line,
    ADD serial bigint NOT NULL DEFAULT 0,
    ADD generation bigint NOT NULL DEFAULT 0,
    ADD metadata_version bigint NOT NULL DEFAULT 0,
    ADD intact_from bigint NOT NULL DEFAULT 0,
    ADD cut boolean NOT NULL DEFAULT true,
    ADD rewrites bigint NOT NULL DEFAULT 0,
    ADD summary bytea NOT NULL DEFAULT '',
    ADD name bytea,
    ADD holder text NOT NULL DEFAULT '',
    ADD waiting text[] NOT NULL DEFAULT '{}',
    ADD receipts text NOT NULL DEFAULT '';
ALTER TABLE actors_conversations ALTER serial SET DEFAULT nextval('actors_recency');
UPDATE actors_conversations SET cut = false
WHERE remembered IN ('[]', to_json(ARRAY[[0, next_position - 1]])::text);

ALTER TABLE actors_messages
    ADD said boolean NOT NULL DEFAULT true, ADD alias text, ADD systems text, ADD metadata bytea;

-- Format 1's `replace` stored a copy of each message that it kept. Where the transcript has the
-- original, the window now points to that, so that the message has one id. A copy of another
-- length had been marked as interrupted, and stays. Encryption adds 29 bytes.
-- The table is unlogged so that no publication sends its rows to a subscriber.
CREATE UNLOGGED TABLE actors_copies AS
SELECT conversation, position, origin IS NOT NULL AS copied, (
    SELECT position FROM actors_messages original
    WHERE original.conversation = copy.conversation AND original.position = copy.origin
    AND length(original.body) - 29 * (get_byte(original.body, 0) = 1)::integer
        = length(copy.body) - 29 * (get_byte(copy.body, 0) = 1)::integer
) AS original FROM actors_messages copy WHERE origin IS DISTINCT FROM position;
ALTER TABLE actors_copies ADD PRIMARY KEY (conversation, position);
ANALYZE actors_copies;

UPDATE actors_conversations c SET remembered = (
    SELECT json_agg(json_build_array(place, place) ORDER BY position) FROM (
        SELECT position, coalesce(
            (SELECT original FROM actors_copies WHERE conversation = c.id AND position = p.position),
            position
        ) AS place
        FROM json_array_elements(c.remembered::json) span,
            generate_series((span ->> 0)::bigint, (span ->> 1)::bigint) p (position)
    ) places
) WHERE id IN (SELECT conversation FROM actors_copies WHERE copied);
DELETE FROM actors_messages m USING actors_copies c
WHERE (m.conversation, m.position) = (c.conversation, c.position) AND original IS NOT NULL;
UPDATE actors_messages m SET said = false FROM actors_copies c
WHERE (m.conversation, m.position) = (c.conversation, c.position);

-- Format 1 guessed which original a copy stood for. Trust that only after the last message that
-- the window lacks.
UPDATE actors_conversations c SET intact_from = coalesce((
    SELECT max(position) + 1 FROM actors_messages WHERE conversation = c.id AND said
    AND NOT c.remembered::jsonb @> jsonb_build_array(jsonb_build_array(position))
), 0) WHERE id IN (SELECT conversation FROM actors_copies WHERE copied);

DROP TABLE actors_copies;
ALTER TABLE actors_messages DROP origin;

CREATE UNLOGGED TABLE actors_posts (conversation uuid, number bigint, stamp bigint, body bytea);
CREATE UNLOGGED TABLE actors_post_keys (conversation uuid, key text);
CREATE UNLOGGED TABLE actors_inboxes (conversation uuid, attempts bigint, tried bigint, not_before bigint);
