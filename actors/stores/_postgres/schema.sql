-- Format 1. docs/stores.md describes the columns.
--
-- Every call from a worker is one statement, so a worker that freezes never holds a row lock.
-- The busy ones are functions because the server then keeps their plans, even behind PgBouncer.

CREATE TABLE actors_store (format integer NOT NULL, conversations bigint NOT NULL);
INSERT INTO actors_store VALUES (1, 0);
CREATE SEQUENCE actors_recency;

CREATE TABLE actors_conversations (
    id uuid PRIMARY KEY,
    created bigint NOT NULL,
    updated bigint NOT NULL,
    deadline bigint NOT NULL,
    expires bigint NOT NULL,
    recency bigint NOT NULL DEFAULT nextval('actors_recency'),
    revision bigint NOT NULL DEFAULT 0,
    version bigint NOT NULL DEFAULT 0,
    fence bigint NOT NULL DEFAULT 0,
    until bigint NOT NULL DEFAULT 0,
    committed bigint NOT NULL DEFAULT 0,
    next_position bigint NOT NULL DEFAULT 0,
    owner bytea NOT NULL,
    holder text NOT NULL DEFAULT '',
    hold text NOT NULL DEFAULT '',
    line text NOT NULL DEFAULT '',
    remembered text NOT NULL DEFAULT '[]',
    keys text NOT NULL DEFAULT '',
    metadata bytea NOT NULL
) WITH (fillfactor = 45);  -- a batch rewrites neighbouring rows, and each needs room on its page
CREATE INDEX ON actors_conversations (owner);
CREATE INDEX ON actors_conversations (expires);

CREATE TABLE actors_messages (
    conversation uuid NOT NULL,
    position bigint NOT NULL,
    time bigint NOT NULL,
    origin bigint,
    body bytea NOT NULL,
    PRIMARY KEY (conversation, position)
);

CREATE FUNCTION actors_flush() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('synchronous_commit') NOT IN ('on', 'remote_apply') THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER flush BEFORE INSERT OR UPDATE OR DELETE ON actors_conversations
    FOR EACH STATEMENT EXECUTE FUNCTION actors_flush();

CREATE FUNCTION actors_deleted() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
    ids uuid[] := ARRAY(SELECT id FROM deleted);
BEGIN
    IF cardinality(ids) > 0 THEN
        DELETE FROM actors_messages WHERE conversation = ANY (ids);
        UPDATE actors_store SET conversations = conversations - cardinality(ids);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER deleted AFTER DELETE ON actors_conversations REFERENCING OLD TABLE AS deleted
    FOR EACH STATEMENT EXECUTE FUNCTION actors_deleted();

-- Returns the counts that each new conversation met. It was created unless one is at its cap.
CREATE FUNCTION actors_create(
    ids uuid[], owners bytea[], nows bigint[], deadlines bigint[], expiries bigint[],
    metadatas bytea[], total_cap bigint, owner_cap bigint
) RETURNS TABLE (total bigint, owned bigint) LANGUAGE plpgsql SET jit = off AS $$
BEGIN
    SELECT conversations INTO total FROM actors_store FOR UPDATE;  -- one creator at a time
    FOR i IN 1 .. cardinality(ids) LOOP
        owned := 0;
        IF owner_cap IS NOT NULL THEN
            SELECT count(*) INTO owned FROM actors_conversations WHERE owner = owners[i];
        END IF;
        RETURN NEXT;
        CONTINUE WHEN total >= total_cap OR owned >= owner_cap;
        INSERT INTO actors_conversations (id, owner, created, updated, deadline, expires, metadata)
            VALUES (ids[i], owners[i], nows[i], nows[i], deadlines[i], expiries[i], metadatas[i]);
        total := total + 1;
    END LOOP;
    UPDATE actors_store SET conversations = total WHERE conversations <> total;
END $$;

-- The remembered messages from position `since` on. STABLE, so it shares its caller's snapshot.
CREATE FUNCTION actors_remembered(id uuid, remembered text, since bigint)
RETURNS SETOF actors_messages LANGUAGE plpgsql STABLE ROWS 1 SET enable_seqscan = off AS $$
DECLARE
    span json;
BEGIN
    FOR span IN SELECT json_array_elements(remembered::json) LOOP
        RETURN QUERY SELECT * FROM actors_messages m WHERE m.conversation = id
            AND m.position BETWEEN greatest((span ->> 0)::bigint, since) AND (span ->> 1)::bigint;
    END LOOP;
END $$;

-- Saves each row that is still at the revision that was loaded, and returns the ids of the rest.
-- A locked row is skipped, so that it holds up no other and no two batches can deadlock.
-- The columns from `updateds` to `metadatas` are NULL where only the lease has changed.
CREATE FUNCTION actors_save(
    ids uuid[], revisions bigint[], versions bigint[], fences bigint[], holders text[],
    untils bigint[], holds text[], lines text[], committeds bigint[],
    updateds bigint[], expiries bigint[], next_positions bigint[], remembereds text[],
    key_lists text[], metadatas bytea[],
    erase_ids uuid[], erase_lows bigint[], erase_highs bigint[],
    new_ids uuid[], new_positions bigint[], new_times bigint[], new_origins bigint[],
    new_bodies bytea[]
) RETURNS uuid[] LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_mergejoin = off
SET enable_hashjoin = off SET jit = off AS $$
DECLARE
    skipped uuid[];
BEGIN
    skipped := ARRAY(
        SELECT s.id FROM unnest(ids, revisions) AS s (id, revision) WHERE NOT EXISTS (
            SELECT FROM actors_conversations c WHERE c.id = s.id AND c.revision = s.revision
            FOR NO KEY UPDATE SKIP LOCKED
        )
    );
    UPDATE actors_conversations c SET
        revision = c.revision + 1, version = s.version, fence = s.fence, holder = s.holder,
        until = s.until, hold = s.hold, line = s.line, committed = s.committed,
        recency = CASE WHEN s.updated IS NULL THEN c.recency ELSE nextval('actors_recency') END,
        updated = coalesce(s.updated, c.updated),
        expires = coalesce(s.expires, c.expires),
        next_position = coalesce(s.next_position, c.next_position),
        remembered = coalesce(s.remembered, c.remembered),
        keys = coalesce(s.keys, c.keys),
        metadata = coalesce(s.metadata, c.metadata)
    FROM unnest(
        ids, versions, fences, holders, untils, holds, lines, committeds,
        updateds, expiries, next_positions, remembereds, key_lists, metadatas
    ) AS s (
        id, version, fence, holder, until, hold, line, committed,
        updated, expires, next_position, remembered, keys, metadata
    )
    WHERE c.id = s.id AND s.id <> ALL (skipped);
    FOR i IN 1 .. cardinality(erase_ids) LOOP
        CONTINUE WHEN erase_ids[i] = ANY (skipped);
        DELETE FROM actors_messages WHERE conversation = erase_ids[i]
            AND position BETWEEN erase_lows[i] AND erase_highs[i];
    END LOOP;
    INSERT INTO actors_messages
        SELECT * FROM unnest(new_ids, new_positions, new_times, new_origins, new_bodies) AS m (id)
        WHERE m.id <> ALL (skipped);
    RETURN skipped;
END $$;
