-- Reads windows, and stretches of logs. Each first adds up what it would send, which needs no
-- message's text, and leaves the messages out if that is more than it is allowed.

CREATE TYPE actors_stretch AS (low bigint, high bigint, most bigint);
CREATE TYPE actors_log_read AS (
    id uuid, owner bytea, now bigint, generation bigint, stretches actors_stretch[],
    backwards boolean
);

-- A row counts as BYTES_A_ROW in stores/_durable/database.py.
CREATE FUNCTION actors_size(m actors_messages) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT 512::bigint + octet_length(m.body) + coalesce(octet_length(m.metadata), 0)
$$;

-- What a reader lacks. STABLE, so that the row and its messages come from one moment.
CREATE FUNCTION actors_load(target uuid, known actors_known, most_bytes bigint) RETURNS actors_stored
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c actors_conversations;
    outline text;
    since bigint := known.position + 1;
    span json;
    spans actors_span[] := '{}';
    is_bulky boolean;
    messages actors_message[] := '{}';
BEGIN
    SELECT * INTO c FROM actors_conversations WHERE id = target;
    IF NOT FOUND THEN
        RAISE serialization_failure;  -- it was deleted just now, which a second attempt will see
    END IF;
    IF c.generation <> known.generation OR NOT EXISTS (
        SELECT FROM actors_messages m
        WHERE conversation = target AND m.position = known.position AND m.time = known.time
    ) THEN
        since := 0;
        outline := coalesce((SELECT o.outline FROM actors_outlines o WHERE conversation = target), '');
    END IF;
    FOR span IN SELECT json_array_elements(c.remembered::json) LOOP
        spans := spans || (greatest((span ->> 0)::bigint, since), (span ->> 1)::bigint)::actors_span;
    END LOOP;
    SELECT coalesce(sum(size), 0) > most_bytes INTO is_bulky FROM unnest(spans) s, LATERAL (
        SELECT sum(actors_size(m)) FROM actors_messages m
        WHERE conversation = target AND m.position BETWEEN s.low AND s.high
    ) sizes (size);
    IF NOT is_bulky THEN
        messages := ARRAY(SELECT unnest(ARRAY(
            SELECT (m.position, m.time, said, alias, systems, body, metadata)::actors_message
            FROM actors_messages m
            WHERE conversation = target AND m.position BETWEEN s.low AND s.high
        )) FROM unnest(spans) s);
    END IF;
    RETURN (
        (c.version, c.next_position, c.remembered, c.intact_from, c.cut, c.keys, c.receipts,
            c.rewrites)::actors_head,
        c.deadline, c.expiry, c.generation, c.metadata_version, c.metadata, c.summary, outline,
        messages, is_bulky
    );
END $$;

-- A row for each read whose conversation is available, with its place among the reads.
CREATE FUNCTION actors_read_logs(reads actors_log_read[], most_bytes bigint, room bigint)
RETURNS TABLE (
    place integer, generation bigint, next_position bigint, outline text,
    messages actors_message[], is_bulky boolean
) LANGUAGE plpgsql STABLE SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    r actors_log_read;
    positions bigint[];
    bytes bigint;
BEGIN
    FOR n IN 1 .. cardinality(reads) LOOP
        r := reads[n];
        SELECT n, c.generation, c.next_position, CASE WHEN c.generation <> r.generation THEN
            coalesce((SELECT o.outline FROM actors_outlines o WHERE conversation = c.id), '')
        END INTO place, generation, next_position, outline
        FROM actors_conversations c WHERE id = r.id AND actors_available(c, r.owner, r.now);
        CONTINUE WHEN NOT FOUND;

        SELECT array_agg(position), coalesce(sum(size), 0) INTO positions, bytes
        FROM unnest(r.stretches) s, LATERAL ((
            SELECT m.position, actors_size(m) FROM actors_messages m
            WHERE NOT r.backwards AND conversation = r.id AND said
            AND m.position BETWEEN s.low AND s.high ORDER BY m.position LIMIT s.most
        ) UNION ALL (
            SELECT m.position, actors_size(m) FROM actors_messages m
            WHERE r.backwards AND conversation = r.id AND said
            AND m.position BETWEEN s.low AND s.high ORDER BY m.position DESC LIMIT s.most
        )) found (position, size);
        is_bulky := bytes > least(most_bytes, room);
        room := room - CASE WHEN is_bulky THEN 0 ELSE bytes END;
        messages := ARRAY(SELECT (
            SELECT (m.position, m.time, said, alias, systems, body, metadata)::actors_message
            FROM actors_messages m WHERE conversation = r.id AND m.position = p
        ) FROM unnest(positions) p WHERE NOT is_bulky);
        RETURN NEXT;
    END LOOP;
END $$;
