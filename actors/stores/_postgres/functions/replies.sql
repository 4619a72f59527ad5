-- Replies and their events.

CREATE TYPE actors_publication AS (
    conversation uuid, id text, progress bytea, until bigint, parent_id text, opens boolean,
    key text, events bytea, total bigint
);
CREATE TYPE actors_reply_read AS (
    conversation uuid, owner bytea, now bigint, id text, key text, seen bigint
);
CREATE TYPE actors_published AS (total bigint, body bytea);

CREATE FUNCTION actors_publish(publications actors_publication[]) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    p actors_publication;
BEGIN
    FOREACH p IN ARRAY publications LOOP
        -- A deletion cannot see a reply that is being opened, so the next publication erases it.
        IF NOT EXISTS (SELECT FROM actors_conversations WHERE id = p.conversation) THEN
            DELETE FROM actors_replies WHERE conversation = p.conversation;
        ELSIF p.opens THEN
            UPDATE actors_replies SET key = NULL WHERE conversation = p.conversation AND key = p.key;
            INSERT INTO actors_replies (conversation, id, parent_id, key, progress)
                VALUES (p.conversation, p.id, p.parent_id, p.key, p.progress) ON CONFLICT DO NOTHING;
        ELSE
            UPDATE actors_replies SET progress = p.progress, until = p.until,
                ended = p.until IS NOT NULL, total = greatest(total, p.total)
            WHERE conversation = p.conversation AND id = p.id AND NOT ended;
            IF FOUND AND p.events <> '' THEN
                INSERT INTO actors_events (conversation, reply, total, body)
                    VALUES (p.conversation, p.id, p.total, p.events) ON CONFLICT DO NOTHING;
            END IF;
        END IF;
    END LOOP;
END $$;

-- A row for each read whose conversation is available, with its place among the reads. Its
-- events are NULL if they come to more than `most_bytes`.
CREATE FUNCTION actors_read_replies(reads actors_reply_read[], most_bytes bigint) RETURNS TABLE (
    place bigint, id text, parent_id text, progress bytea, ended boolean, total bigint,
    alive boolean, holds boolean, events actors_published[]
) LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_mergejoin = off SET enable_hashjoin = off SET jit = off AS $$
BEGIN
    RETURN QUERY SELECT w.ordinality, r.id, r.parent_id, r.progress, r.ended, r.total,
        actors_alive(r.id), starts_with(c.holder, r.id || '.'), CASE WHEN (
            SELECT coalesce(sum(octet_length(e.body)), 0) FROM actors_events e
            WHERE e.conversation = c.id AND e.reply = r.id AND e.total > w.seen
        ) <= most_bytes THEN ARRAY(
            SELECT (e.total, e.body)::actors_published FROM actors_events e
            WHERE e.conversation = c.id AND e.reply = r.id AND e.total > w.seen
        ) END
    FROM unnest(reads) WITH ORDINALITY w
    JOIN actors_conversations c ON c.id = w.conversation AND actors_available(c, w.owner, w.now)
    LEFT JOIN actors_replies r ON r.conversation = c.id AND r.id = CASE
        WHEN w.id IS NOT NULL THEN w.id
        WHEN w.key IS NULL THEN split_part(c.holder, '.', 1) || '.' || split_part(c.holder, '.', 2)
        ELSE (SELECT max(k.id) FROM actors_replies k WHERE k.conversation = c.id AND k.key = w.key)
    END AND (r.until IS NULL OR w.now < r.until);
END $$;
