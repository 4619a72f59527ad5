-- Applies writes. Each statement serves a whole batch, since starting one costs the server more than
-- the work for a row.
--
-- Two habits, here and in exchange.sql, are deliberate. `unnest` stands in the select list, because
-- in FROM it would copy every message, and spill large ones to disk. And a join says
-- `= ANY (ARRAY[id])`, which leaves the planner only an index lookup for each row of the batch. With
-- `=`, a plan that was made while the table was small could go on reading all of it.

CREATE TYPE actors_commit AS (id uuid, was_holder text, holder text, write actors_write);

-- The parts of a write that most do not have.
CREATE FUNCTION actors_commit_the_rest(target uuid, was_holder text, w actors_write) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    earliest bigint;
BEGIN
    IF w.outline IS NOT NULL THEN
        INSERT INTO actors_outlines VALUES (target, w.outline)
            ON CONFLICT (conversation) DO UPDATE SET outline = excluded.outline;
    END IF;
    IF w.received > 0 OR w.cleared_at > 0 OR w.answers_inbox THEN
        DELETE FROM actors_posts
        WHERE conversation = target AND (number <= w.received OR stamp < w.cleared_at);
        DELETE FROM actors_post_keys
        WHERE w.cleared_at > 0 AND conversation = target AND stamp < w.cleared_at;
        earliest := (SELECT min(stamp) FROM actors_posts WHERE conversation = target);
        DELETE FROM actors_inboxes
        WHERE conversation = target AND earliest IS NULL AND (tried = 0 OR w.answers_inbox);
        UPDATE actors_inboxes SET oldest = coalesce(earliest, oldest) WHERE conversation = target;
        UPDATE actors_inboxes SET attempts = 0, tried = 0, not_before = 0
        WHERE w.answers_inbox AND conversation = target;
    END IF;
    IF w.cleared_at > 0 THEN
        DELETE FROM actors_replies
        WHERE conversation = target AND NOT starts_with(was_holder, id || '.');
    END IF;
END $$;

-- Each is to a different row, which the caller has locked.
CREATE FUNCTION actors_apply(commits actors_commit[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE actors_conversations c SET
        holder = (x).holder, version = (h).version, next_position = (h).next_position,
        remembered = (h).remembered, intact_from = (h).intact_from, cut = (h).cut,
        keys = (h).keys, receipts = (h).receipts, rewrites = (h).rewrites,
        updated = coalesce((w).updated, updated), summary = coalesce((w).summary, summary),
        expiry = CASE WHEN (w).updated IS NULL THEN expiry ELSE (w).expiry END,
        recency = CASE WHEN (w).updated IS NULL THEN recency ELSE nextval('actors_recency') END,
        generation = generation + (w).reshaped::integer,
        metadata = coalesce((w).metadata, metadata),
        metadata_version = CASE WHEN (w).metadata IS NULL THEN metadata_version
            ELSE (w).metadata_version END
    FROM (SELECT x, (x).write w, (x).write.head h FROM (SELECT unnest(commits) x) batch) writes
    WHERE c.id = ANY (ARRAY[(x).id]);

    DELETE FROM actors_messages
    USING (SELECT (x).id, unnest((x).write.erased) span FROM (SELECT unnest(commits) x) batch) erased
    WHERE conversation = ANY (ARRAY[erased.id]) AND position BETWEEN (span).low AND (span).high;

    INSERT INTO actors_messages (conversation, position, time, said, alias, systems, body, metadata)
    SELECT id, (m).*
    FROM (SELECT (x).id, unnest((x).write.inserted) m FROM (SELECT unnest(commits) x) batch) said;

    PERFORM actors_commit_the_rest((x).id, (x).was_holder, (x).write)
    FROM (SELECT unnest(commits) x) batch
    WHERE (x).write.outline IS NOT NULL OR (x).write.received > 0 OR (x).write.cleared_at > 0
        OR (x).write.answers_inbox;
END $$;
