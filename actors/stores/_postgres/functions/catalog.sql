-- Creates and lists conversations, and writes metadata.

CREATE TYPE actors_new AS (
    id uuid, owner bytea, name bytea, created bigint, deadline bigint, numbered bigint,
    generation bigint, write actors_write, max_conversations bigint, max_per_owner bigint
);
CREATE TYPE actors_listing AS (
    owner bytea, now bigint, before bigint, most bigint, id uuid, name bytea, most_bytes bigint
);
CREATE TYPE actors_metadata_write AS (
    id uuid, owner bytea, now bigint, position bigint, version bigint, metadata bytea
);

-- Whether the owner has this name. A conversation of that name that awaits erasure is erased now.
CREATE FUNCTION actors_is_name_taken(whose bytea, wanted bytea) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    namesake uuid;
    is_deleted boolean;
BEGIN
    SELECT id, actors_awaits_erasure(owner, serial) INTO namesake, is_deleted
    FROM actors_conversations WHERE wanted IS NOT NULL AND owner = whose AND name = wanted;
    IF is_deleted THEN
        RETURN actors_remove_unlocked(ARRAY[namesake]) = '{}';
    END IF;
    RETURN namesake IS NOT NULL;
END $$;

-- Returns NULL for each conversation that was created, or else the reason that it was not.
-- `headers` are those of the keys that their values are encrypted with.
CREATE FUNCTION actors_create(headers bytea[], news actors_new[]) RETURNS TABLE (refusal text)
LANGUAGE plpgsql SET enable_bitmapscan = off {by_index} AS $$
DECLARE
    n actors_new;
    is_name_taken boolean;
    commits actors_commit[] := '{}';
    owners bytea[] := '{}';
BEGIN
    PERFORM actors_be_durable();
    PERFORM FROM actors_store FOR UPDATE;  -- one creator at a time
    PERFORM actors_mend_sequence();
    PERFORM actors_note_key(header) FROM unnest(headers) header;
    FOREACH n IN ARRAY news LOOP
        is_name_taken := actors_is_name_taken(n.owner, n.name);
        refusal := CASE
            WHEN is_name_taken THEN 'name'
            WHEN n.max_per_owner <= (SELECT conversations FROM actors_owner_counts WHERE owner = n.owner)
                THEN 'max_per_owner'
            WHEN n.max_conversations <= (SELECT conversations FROM actors_store) + cardinality(commits)
                THEN 'max_conversations'
        END;
        RETURN NEXT;
        CONTINUE WHEN refusal IS NOT NULL;
        INSERT INTO actors_conversations
            (id, owner, name, created, updated, deadline, expiry, numbered, generation, metadata)
        VALUES
            (n.id, n.owner, n.name, n.created, 0, n.deadline, (n.write).expiry, n.numbered, n.generation, '');
        INSERT INTO actors_owner_counts AS o VALUES (n.owner, 1)
            ON CONFLICT (owner) DO UPDATE SET conversations = o.conversations + 1;
        commits := commits || (n.id, '', n.write)::actors_commit;
        owners := owners || n.owner;
    END LOOP;
    PERFORM actors_apply(commits), actors_announce(owners, ARRAY(SELECT id FROM unnest(commits)));
    UPDATE actors_store SET
        conversations = conversations + cardinality(commits), serial = nextval('actors_recency')
    WHERE cardinality(commits) > 0;
END $$;

-- The conversations of each listing, in order, with its place among the listings.
CREATE FUNCTION actors_listings(listings actors_listing[]) RETURNS TABLE (
    place bigint, id text, name bytea, created bigint, updated bigint, expiry bigint,
    recency bigint, holder text, metadata_version bigint, metadata bytea, details text
) LANGUAGE plpgsql STABLE SET enable_bitmapscan = off {by_index} AS $$
BEGIN
    RETURN QUERY SELECT l.ordinality, c.id::text, c.name, c.created, c.updated, c.expiry, c.recency,
        CASE WHEN actors_alive(c.holder) THEN c.holder ELSE '' END, c.metadata_version, c.metadata,
        c.details
    FROM unnest(listings) WITH ORDINALITY l, LATERAL (
    -- `octet_length` does not fetch a large value, so only those that fit are read.
    SELECT c.*, sum(octet_length(c.metadata)) OVER (ORDER BY c.recency DESC ROWS UNBOUNDED PRECEDING)
        - octet_length(c.metadata) AS ahead
    FROM ((
        SELECT * FROM actors_conversations c WHERE c.id = coalesce(l.id, (
            SELECT n.id FROM actors_conversations n WHERE n.owner = l.owner AND n.name = l.name
        )) AND (c.recency < l.before) IS TRUE AND actors_is_available(c, l.owner, l.now) LIMIT 1
    ) UNION ALL (
        SELECT * FROM actors_conversations c
        WHERE l.id IS NULL AND l.name IS NULL AND c.owner = l.owner AND c.recency < l.before
        -- The lower bound skips the rows that await erasure. Backdated rows are read separately,
        -- below.
        AND c.recency > coalesce((SELECT through FROM actors_erasures WHERE owner = l.owner), -1)
        AND actors_is_available(c, l.owner, l.now) ORDER BY c.recency DESC LIMIT l.most
    ) UNION ALL (
        SELECT * FROM actors_conversations c
        WHERE l.id IS NULL AND l.name IS NULL AND c.owner = l.owner AND c.recency < least(0, l.before)
        AND actors_is_available(c, l.owner, l.now) ORDER BY c.recency DESC LIMIT l.most
    )) c ORDER BY c.recency DESC LIMIT l.most) c
    WHERE c.ahead < l.most_bytes;
END $$;

-- Returns, for each write, whether it was applied, or NULL if another transaction has the row
-- locked.
CREATE FUNCTION actors_annotate(header bytea, writes actors_metadata_write[])
RETURNS TABLE (written boolean) LANGUAGE plpgsql {by_index} AS $$
DECLARE
    w actors_metadata_write;
BEGIN
    PERFORM actors_be_durable(), actors_note_key(header);
    FOREACH w IN ARRAY writes LOOP
        PERFORM FROM actors_conversations c WHERE id = w.id AND actors_is_available(c, w.owner, w.now)
            FOR NO KEY UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            PERFORM FROM actors_conversations c
            WHERE id = w.id AND actors_is_available(c, w.owner, w.now);
            written := nullif(FOUND, true);
        ELSIF w.position IS NULL THEN
            UPDATE actors_conversations SET metadata = w.metadata, metadata_version = w.version + 1
            WHERE id = w.id AND metadata_version = w.version;
            written := FOUND;
        ELSE
            written := actors_annotate_message(w);
        END IF;
        PERFORM actors_announce(ARRAY[w.owner], ARRAY[w.id]) WHERE written;
        RETURN NEXT;
    END LOOP;
END $$;

CREATE FUNCTION actors_annotate_message(w actors_metadata_write) RETURNS boolean LANGUAGE plpgsql
SET lock_timeout = '5ms' AS $$
BEGIN
    UPDATE actors_conversations SET generation = w.version + 1
    WHERE id = w.id AND generation = w.version;
    IF FOUND THEN
        UPDATE actors_messages m SET metadata = w.metadata
        WHERE conversation = w.id AND m.position = w.position;
    END IF;
    RETURN FOUND;
EXCEPTION WHEN lock_not_available THEN
    RETURN NULL;
END $$;
