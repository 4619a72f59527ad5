-- Reads windows, and stretches of logs. Each function first adds up what it would send, which needs
-- no message's text, and leaves the messages out if that is more than it is allowed.

CREATE TYPE actors_stretch AS (low bigint, high bigint, most bigint);
CREATE TYPE actors_sized AS (position bigint, size bigint);
CREATE TYPE actors_log_read AS (
    id uuid, owner bytea, now bigint, generation bigint, stretches actors_stretch[],
    backwards boolean, alias text, most_bytes bigint  -- the worker applies the last
);

-- A row counts as BYTES_A_ROW in stores/_durable/database.py.
CREATE FUNCTION actors_size(m actors_messages) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT 512::bigint + octet_length(m.body) + coalesce(octet_length(m.metadata), 0)
$$;

-- Returns the parts of a conversation that a reader lacks. It is STABLE, so that the row and its
-- messages come from one snapshot.
CREATE FUNCTION actors_load(target uuid, whose bytea, known actors_known, most_bytes bigint)
RETURNS actors_stored LANGUAGE plpgsql STABLE AS $$
DECLARE
    c actors_conversations;
    outline text;
    since bigint := known.position + 1;
    span json;
    spans actors_span[] := '{}';
    is_large boolean;
    messages actors_message[];
BEGIN
    SELECT * INTO c FROM actors_conversations WHERE id = target;
    IF NOT FOUND OR c.owner <> whose THEN
        RAISE serialization_failure;  -- deleted or handed over just now, as a second attempt will see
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
    SELECT coalesce(sum(size), 0) > most_bytes INTO is_large FROM unnest(spans) s, LATERAL (
        SELECT sum(actors_size(m)) FROM actors_messages m
        WHERE conversation = target AND m.position BETWEEN s.low AND s.high
    ) sizes (size);
    IF NOT is_large THEN
        messages := ARRAY(SELECT unnest(ARRAY(
            SELECT (m.position, m.time, said, alias, systems, body, metadata)::actors_message
            FROM actors_messages m
            WHERE conversation = target AND m.position BETWEEN s.low AND s.high
        )) FROM unnest(spans) s);
    END IF;
    RETURN (
        (c.version, c.next_position, c.remembered, c.details, c.receipts)::actors_head, c.deadline,
        c.idle_timeout, c.expiry, c.generation, c.metadata_version, c.metadata, c.summary, outline,
        messages
    );
END $$;

-- A row for each read whose conversation is available, with its place among the reads.
CREATE FUNCTION actors_excerpts(reads actors_log_read[], most_bytes bigint, room bigint)
RETURNS TABLE (
    place integer, generation bigint, next_position bigint, details text, outline text,
    messages actors_message[], left_out actors_sized[]
) LANGUAGE plpgsql STABLE SET enable_bitmapscan = off {by_index} AS $$
DECLARE
    r actors_log_read;
    bytes bigint;
BEGIN
    FOR n IN 1 .. cardinality(reads) LOOP
        r := reads[n];
        SELECT n, c.generation, c.next_position, c.details, CASE WHEN c.generation <> r.generation THEN
            coalesce((SELECT o.outline FROM actors_outlines o WHERE conversation = c.id), '')
        END INTO place, generation, next_position, details, outline
        FROM actors_conversations c WHERE id = r.id AND actors_is_available(c, r.owner, r.now);
        CONTINUE WHEN NOT FOUND;
        IF r.alias IS NOT NULL THEN
            r.stretches := ARRAY(
                SELECT (position, position, 1)::actors_stretch FROM actors_messages m
                WHERE conversation = r.id AND m.alias = r.alias
            );
        END IF;

        SELECT coalesce(array_agg((position, size)::actors_sized), '{}'), coalesce(sum(size), 0)
        INTO left_out, bytes
        FROM unnest(r.stretches) s, LATERAL ((
            SELECT m.position, actors_size(m) FROM actors_messages m
            WHERE NOT r.backwards AND conversation = r.id
            AND m.position BETWEEN s.low AND s.high ORDER BY m.position LIMIT s.most
        ) UNION ALL (
            SELECT m.position, actors_size(m) FROM actors_messages m
            WHERE r.backwards AND conversation = r.id
            AND m.position BETWEEN s.low AND s.high ORDER BY m.position DESC LIMIT s.most
        )) found (position, size);
        messages := '{}';
        IF bytes <= least(most_bytes, room) THEN
            room := room - bytes;
            messages := ARRAY(SELECT (
                SELECT (m.position, m.time, said, alias, systems, body, metadata)::actors_message
                FROM actors_messages m WHERE conversation = r.id AND m.position = l.position
            ) FROM unnest(left_out) l);
            left_out := '{}';
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;

-- A row for each conversation, in order. See `Skim` in stores/_protocol.py.
CREATE FUNCTION actors_skim(
    whose bytea, now bigint, ids uuid[], highs bigint[], most bigint, room bigint
) RETURNS TABLE (positions bigint[], aliases text[], bodies bytea[])
LANGUAGE plpgsql STABLE SET enable_bitmapscan = off {by_index} AS $$
BEGIN
    FOR n IN 1 .. cardinality(ids) LOOP
        PERFORM FROM actors_conversations c WHERE id = ids[n] AND actors_is_available(c, whose, now);
        SELECT coalesce(array_agg(position), '{}'), coalesce(array_agg(alias), '{}'), coalesce(
            array_agg(body) FILTER (
                WHERE total <= room OR (total = octet_length(body) AND cardinality(ids) = 1)
            ), '{}'
        ) INTO positions, aliases, bodies FROM (
            SELECT position, alias, body,
                sum(octet_length(body)) OVER (ORDER BY position DESC ROWS UNBOUNDED PRECEDING)
            FROM actors_messages
            WHERE FOUND AND conversation = ids[n] AND position <= highs[n] AND said
            ORDER BY position DESC LIMIT most
        ) m (position, alias, body, total);
        RETURN NEXT;
    END LOOP;
END $$;
