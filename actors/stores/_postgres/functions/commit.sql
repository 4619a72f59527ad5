-- Applies writes. Each statement serves a whole batch, since starting one costs the server more than
-- the work for a row.
--
-- Two habits, here and in exchange.sql, are deliberate. `unnest` stands in the select list, because
-- in FROM it would copy every message, and spill large ones to disk. And a join says
-- `= ANY (ARRAY[id])`, which leaves the planner only an index lookup for each row of the batch. With
-- `=`, a plan that was made while the table was small could go on reading all of it.

CREATE TYPE actors_commit AS (id uuid, holder text, write actors_write);

-- Each commit must be to a different row, which the caller has locked.
CREATE FUNCTION actors_apply(commits actors_commit[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    one actors_commit;
BEGIN
    UPDATE actors_conversations c SET
        holder = (x).holder, version = (h).version, next_position = (h).next_position,
        remembered = (h).remembered, details = (h).details, receipts = (h).receipts,
        updated = coalesce((w).updated, updated), summary = coalesce((w).summary, summary),
        idle_timeout = CASE WHEN (w).updated IS NULL THEN idle_timeout ELSE (w).idle_timeout END,
        expiry = CASE WHEN (w).updated IS NULL THEN expiry ELSE (w).expiry END,
        recency = CASE WHEN (w).updated IS NULL THEN recency
            ELSE coalesce((w).recency, nextval('actors_recency')) END,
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

    FOREACH one IN ARRAY commits LOOP  -- for the parts that most writes do not have
        IF (one.write).outline IS NOT NULL THEN
            INSERT INTO actors_outlines VALUES (one.id, (one.write).outline)
                ON CONFLICT (conversation) DO UPDATE SET outline = excluded.outline;
        END IF;
        IF (one.write).records.put IS NOT NULL THEN
            PERFORM actors_change_records(one.id, (one.write).records);
        END IF;
    END LOOP;
END $$;
