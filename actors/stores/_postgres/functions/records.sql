-- Records. Whatever changes a conversation's records holds its row's lock, so numbers rise in the
-- order of commits, and no record can slip past a clear or a deletion.

CREATE TYPE actors_condition AS (
    selection actors_selection, fewest bigint, most bigint, most_bytes bigint
);
CREATE TYPE actors_record_edit AS (
    id uuid, owner bytea, now bigint, change actors_record_change, conditions actors_condition[],
    lease_id text, is_durable boolean, is_activity boolean, idle_timeout bigint, is_news boolean
);
CREATE TYPE actors_record_read AS (
    id uuid, owner bytea, now bigint, selections actors_selection[], worker text
);

-- Whether a selection matches a record. The planner inlines this, so the primary key serves it. No
-- key sorts after chr(127).
CREATE FUNCTION actors_selects(s actors_selection, r actors_records, now bigint) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT r.kind = s.kind AND r.key BETWEEN coalesce(s.key, '') AND coalesce(s.key, chr(127))
        AND r.seq BETWEEN s.low AND s.high AND coalesce(r.expires_at > now, true)
$$;

CREATE FUNCTION actors_change_records(target uuid, change actors_record_change) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    s actors_selection;
    number bigint;
BEGIN
    IF change.erase_all_but IS NOT NULL THEN
        DELETE FROM actors_records r WHERE scope = target
        AND NOT EXISTS (SELECT FROM unnest(change.erase_all_but) b WHERE actors_selects(b, r, -1));
    END IF;
    FOREACH s IN ARRAY change.erase LOOP
        DELETE FROM actors_records r WHERE scope = target AND actors_selects(s, r, -1);
    END LOOP;
    IF cardinality(change.put) > 0 THEN
        UPDATE actors_conversations SET numbered = numbered + 1
        WHERE id = target AND EXISTS (SELECT FROM unnest(change.put) WHERE seq = -1)
        RETURNING numbered INTO number;
        INSERT INTO actors_records (scope, kind, key, seq, body, due_at, expires_at)
        SELECT DISTINCT ON (2, 3, 4)  -- of those with one name, the last
            target, kind, key, coalesce(nullif(seq, -1), number), body, due_at, expires_at
        FROM unnest(change.put) WITH ORDINALITY ORDER BY 2, 3, 4, ordinality DESC
        ON CONFLICT (scope, kind, key, seq) DO UPDATE
        SET body = excluded.body, due_at = excluded.due_at, expires_at = excluded.expires_at;
    END IF;
END $$;

CREATE FUNCTION actors_reaches(c actors_conversations, whose bytea, now bigint, lease_id text)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT (whose IS NULL OR actors_is_available(c, whose, now))
        AND (lease_id IS NULL OR starts_with(c.holder, lease_id || '.'))
$$;

CREATE FUNCTION actors_edit_records(header bytea, edits actors_record_edit[])
RETURNS TABLE (outcome text, unmet integer, last_number bigint) LANGUAGE plpgsql
SET enable_bitmapscan = off {by_index} AS $$
DECLARE
    e actors_record_edit;
    -- The locked rows. Their later edits are skipped too, or they would overtake an edit that must
    -- be sent again.
    skipped uuid[] := '{}';
    whose bytea;
BEGIN
    PERFORM actors_be_durable(bool_or((x).is_durable)), actors_note_key(header)
    FROM (SELECT unnest(edits) x) batch;
    FOREACH e IN ARRAY edits LOOP
        outcome := 'found';
        unmet := NULL;
        SELECT numbered, owner INTO last_number, whose FROM actors_conversations c
        WHERE id = e.id AND id <> ALL (skipped) AND actors_reaches(c, e.owner, e.now, e.lease_id)
        FOR NO KEY UPDATE SKIP LOCKED;
        IF FOUND THEN
            SELECT min(ordinality) - 1 INTO unmet FROM unnest(e.conditions) WITH ORDINALITY c
            WHERE EXISTS (
                SELECT FROM actors_records r
                WHERE scope = e.id AND actors_selects(c.selection, r, e.now)
                HAVING count(*) NOT BETWEEN c.fewest AND c.most
                    OR coalesce(sum(octet_length(body)), 0) > c.most_bytes
            );
        ELSIF EXISTS (
            SELECT FROM actors_conversations c
            WHERE id = e.id AND actors_reaches(c, e.owner, e.now, e.lease_id)
        ) THEN
            outcome := 'locked';
            skipped := skipped || e.id;
        ELSE
            outcome := 'unavailable';
        END IF;
        IF outcome = 'found' AND unmet IS NULL THEN
            PERFORM actors_change_records(e.id, e.change);
            -- Update the row even if nothing changes, so that a commit under a stricter isolation
            -- level sees the conflict.
            UPDATE actors_conversations SET expiry = greatest(expiry, CASE WHEN e.is_activity THEN
                e.now + least(deadline - e.now, coalesce(e.idle_timeout, idle_timeout))
            END) WHERE id = e.id RETURNING numbered INTO last_number;
            UPDATE actors_conversations SET idle_timeout = e.idle_timeout, generation = generation + 1
            WHERE id = e.id AND e.is_activity AND idle_timeout <> e.idle_timeout;
            IF e.is_activity OR e.is_news THEN
                PERFORM actors_announce(ARRAY[whose], ARRAY[e.id]);
            END IF;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;

-- A row for each read whose conversation is available, with its place among the reads. Its records
-- are NULL if they are larger than `most_bytes`, or than the `room` that is left.
CREATE FUNCTION actors_read_records(reads actors_record_read[], most_bytes bigint, room bigint)
RETURNS TABLE (place integer, holder text, is_alive boolean, records actors_record[])
LANGUAGE plpgsql STABLE SET enable_bitmapscan = off {by_index} AS $$
DECLARE
    w actors_record_read;
    bytes bigint;
BEGIN
    FOR n IN 1 .. cardinality(reads) LOOP
        w := reads[n];
        SELECT n, c.holder, actors_alive(w.worker), (
            SELECT coalesce(sum((
                SELECT sum(octet_length(body)) FROM actors_records r
                WHERE scope = w.id AND actors_selects(s, r, w.now)
            )), 0) FROM unnest(w.selections) s
        ) INTO place, holder, is_alive, bytes
        FROM actors_conversations c WHERE id = w.id AND actors_reaches(c, w.owner, w.now, NULL);
        CONTINUE WHEN NOT FOUND;
        records := NULL;
        IF bytes <= least(most_bytes, room) THEN
            room := room - bytes;
            records := ARRAY(SELECT unnest(ARRAY(
                SELECT (r.kind, r.key, seq, body, due_at, expires_at)::actors_record
                FROM actors_records r WHERE scope = w.id AND actors_selects(s, r, w.now)
            )) FROM unnest(w.selections) s);
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;

CREATE FUNCTION actors_find_due(kinds text[], before bigint, now bigint, unless text, most bigint)
RETURNS TABLE (id text, owner bytea, due_at bigint, latest bigint) LANGUAGE plpgsql STABLE
SET enable_bitmapscan = off SET enable_sort = off {by_index} AS $$
BEGIN
    RETURN QUERY SELECT r.scope::text, c.owner, r.due_at, (
        SELECT max(l.due_at + 0) FROM actors_records l
        WHERE l.scope = r.scope AND l.kind = r.kind AND coalesce(l.expires_at > now, true)
    ) FROM actors_records r, LATERAL (
        SELECT c.owner FROM actors_conversations c WHERE c.id = r.scope AND NOT EXISTS (
            SELECT FROM actors_records u
            WHERE u.scope = r.scope AND u.kind = unless AND coalesce(u.expires_at > now, true)
        ) AND (now < expiry) IS TRUE AND NOT actors_alive(holder)
        AND NOT actors_awaits_erasure(c.owner, serial) LIMIT 1
    ) c WHERE r.due_at <= before AND r.kind = ANY (kinds) AND coalesce(r.expires_at > now, true)
    ORDER BY r.due_at LIMIT most;
END $$;
