-- Claims and commits.

-- Applies a write to a row that the caller has locked.
CREATE FUNCTION actors_commit(target uuid, new_holder text, w actors_write) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    span actors_span;
    earliest bigint;
BEGIN
    UPDATE actors_conversations SET
        holder = new_holder, version = (w.head).version, next_position = (w.head).next_position,
        remembered = (w.head).remembered, intact_from = (w.head).intact_from, cut = (w.head).cut,
        keys = (w.head).keys, receipts = (w.head).receipts, rewrites = (w.head).rewrites,
        updated = coalesce(w.updated, updated), summary = coalesce(w.summary, summary),
        expiry = CASE WHEN w.updated IS NULL THEN expiry ELSE w.expiry END,
        recency = CASE WHEN w.updated IS NULL THEN recency ELSE nextval('actors_recency') END,
        generation = generation + w.reshaped::integer,
        metadata = coalesce(w.metadata, metadata),
        metadata_version = CASE WHEN w.metadata IS NULL THEN metadata_version
            ELSE w.metadata_version END
    WHERE id = target;
    FOREACH span IN ARRAY w.erased LOOP
        DELETE FROM actors_messages
        WHERE conversation = target AND position BETWEEN span.low AND span.high;
    END LOOP;
    INSERT INTO actors_messages (conversation, position, time, said, alias, systems, body, metadata)
        SELECT target, m.* FROM unnest(w.inserted) m;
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
    RETURN true;
END $$;

-- Whether a step could change a row. One that cannot takes no lock, and so is in nobody's way.
CREATE FUNCTION actors_moves(step actors_step, holder text, waiting text[]) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(
        holder = step.expect OR step.leaves = ANY (waiting)
        OR (step.joins IS NOT NULL AND step.joins <> ALL (waiting)),
        false
    )
$$;

-- Takes each step in turn, as stores/_steps.py does. A row that another transaction has locked is
-- skipped, so that it holds up no other and no two batches can deadlock.
CREATE FUNCTION actors_take_steps(steps actors_step[], most_bytes bigint, room bigint)
RETURNS TABLE (
    outcome text, swapped boolean, holder text, alive boolean, waiting text[], stored actors_stored
) LANGUAGE plpgsql SET lock_timeout = '5ms'
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    step actors_step;
    r record;
    locked boolean;
    writes boolean;
    erasing boolean := EXISTS (SELECT FROM actors_erasures);
BEGIN
    FOREACH step IN ARRAY steps LOOP
        outcome := 'found';
        stored := NULL;
        locked := false;
        IF step.expect IS NOT NULL OR step.leaves IS NOT NULL THEN
            SELECT c.holder, c.waiting, owner, expiry, deadline, version, metadata_version,
                generation, receipts, serial
            INTO r FROM actors_conversations c
            WHERE id = step.id AND owner = coalesce(step.owner, owner)
                AND actors_moves(step, c.holder, c.waiting)
            FOR NO KEY UPDATE SKIP LOCKED;
            locked := FOUND;
        END IF;
        IF NOT locked THEN
            SELECT c.holder, c.waiting, owner, expiry, deadline, version, metadata_version,
                generation, receipts, serial
            INTO r FROM actors_conversations c
            WHERE id = step.id AND owner = coalesce(step.owner, owner);
        END IF;
        IF NOT FOUND OR (
            step.owner IS NOT NULL AND NOT actors_in_time(step.now, r.expiry, r.deadline, r.holder)
        ) OR (erasing AND actors_awaits_erasure(r.owner, r.serial)) THEN
            outcome := 'unavailable';
        ELSIF NOT locked AND actors_moves(step, r.holder, r.waiting) THEN
            outcome := 'locked';
        END IF;
        IF outcome <> 'found' THEN
            RETURN QUERY VALUES (outcome, false, '', false, '{}'::text[], stored);
            CONTINUE;
        END IF;

        IF step.notify AND r.holder <> '' THEN
            INSERT INTO actors_notices (worker, conversation)
                VALUES (split_part(r.holder, '.', 1), step.id);
        END IF;
        holder := r.holder;
        waiting := array_remove(r.waiting, step.leaves);
        writes := (step.write).expiry IS NOT NULL;
        swapped := coalesce(holder = step.expect, false)  -- the fence: see _leases/lease.py
            AND coalesce(waiting[1] = step.joins, true)
            AND (NOT writes OR (
                ((step.write).head).version = r.version + 1
                AND ((step.write).metadata IS NULL
                    OR (step.write).metadata_version = r.metadata_version + 1)
            ));
        IF swapped THEN
            holder := step.become;
            waiting := array_remove(waiting, step.joins);
        ELSIF step.joins IS NOT NULL AND step.joins <> ALL (waiting) THEN
            waiting := waiting || step.joins;
        END IF;

        IF swapped AND writes THEN
            swapped := actors_commit(step.id, holder, step.write);
            IF (step.write).cleared_at > 0 THEN
                DELETE FROM actors_replies
                WHERE conversation = step.id AND NOT starts_with(step.expect, id || '.');
            END IF;
        ELSE
            IF holder <> r.holder OR waiting <> r.waiting THEN
                UPDATE actors_conversations
                SET holder = actors_take_steps.holder, waiting = actors_take_steps.waiting
                WHERE id = step.id;
            END IF;
            IF (step.known).receipts <> r.receipts OR (step.known).generation <> r.generation
                OR (step.known).metadata_version <> r.metadata_version THEN
                stored := actors_load(step.id, step.known, least(most_bytes, room));
                room := room - (SELECT coalesce(sum(octet_length(body)), 0) FROM unnest(stored.messages));
            END IF;
        END IF;
        alive := swapped OR actors_alive(coalesce(nullif(holder, ''), waiting[1], ''));
        RETURN NEXT;
    END LOOP;
END $$;

-- Only a conversation's own row can be skipped. If someone has locked its messages, say, the batch
-- times out at once and is undone. Each step then goes alone, and only that one is told to wait.
CREATE FUNCTION actors_exchange(steps actors_step[], most_bytes bigint, room bigint) RETURNS TABLE (
    outcome text, swapped boolean, holder text, alive boolean, waiting text[], stored actors_stored
) LANGUAGE plpgsql AS $$
DECLARE
    step actors_step;
    flushing text := actors_flush();
BEGIN
    BEGIN
        RETURN QUERY SELECT * FROM actors_take_steps(steps, most_bytes, room);
        RETURN;
    EXCEPTION WHEN lock_not_available THEN
        PERFORM FROM actors_conversations, actors_messages LIMIT 0;  -- a table's lock stops them all
    END;
    FOREACH step IN ARRAY steps LOOP
        BEGIN
            RETURN QUERY
                SELECT * FROM actors_take_steps(ARRAY[step], most_bytes, room / cardinality(steps));
        EXCEPTION WHEN lock_not_available THEN
            RETURN QUERY VALUES ('locked', false, '', false, '{}'::text[], NULL::actors_stored);
        END;
    END LOOP;
END $$;
