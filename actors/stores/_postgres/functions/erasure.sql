-- Deletion and expiry. A trigger erases whatever belongs to a conversation along with its row.
--
-- An owner may have too many conversations to erase in one go. So deleting them all only adds a row
-- to actors_erasures, which makes them unavailable, and actors_erase_slice follows in slices.
--
-- Whatever changes the counts locks the row of actors_store first, and after that waits only briefly
-- for any other lock. So there is no deadlock, and a locked conversation holds up no other.

CREATE TYPE actors_deletion AS (owner bytea, id uuid, now bigint);

CREATE FUNCTION actors_deleted() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
    ids uuid[] := ARRAY(SELECT id FROM deleted);
BEGIN
    IF cardinality(ids) > 0 THEN
        PERFORM actors_be_durable();
        DELETE FROM actors_messages WHERE conversation = ANY (ids);
        DELETE FROM actors_outlines WHERE conversation = ANY (ids);
        DELETE FROM actors_records WHERE scope = ANY (ids);
        INSERT INTO actors_notices (worker, conversation)
            SELECT split_part(holder, '.', 1), id FROM deleted WHERE holder <> '';
        PERFORM actors_announce(array_agg(owner), array_agg(id)) FROM deleted;
        UPDATE actors_store SET conversations = conversations - cardinality(ids);
        UPDATE actors_owner_counts o SET conversations = conversations - gone.count FROM (
            SELECT owner, count(*) FROM deleted
            WHERE NOT actors_awaits_erasure(owner, serial) GROUP BY owner
        ) gone WHERE o.owner = gone.owner;
        DELETE FROM actors_owner_counts
        WHERE owner = ANY (ARRAY(SELECT owner FROM deleted)) AND conversations = 0;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER deleted AFTER DELETE ON actors_conversations REFERENCING OLD TABLE AS deleted
    FOR EACH STATEMENT EXECUTE FUNCTION actors_deleted();

CREATE FUNCTION actors_remove_unlocked(ids uuid[]) RETURNS uuid[] LANGUAGE plpgsql
SET lock_timeout = '20ms' AS $$
DECLARE
    removed uuid[];
BEGIN
    WITH gone AS (
        DELETE FROM actors_conversations WHERE id = ANY (ARRAY(
            SELECT id FROM actors_conversations WHERE id = ANY (ids) FOR UPDATE SKIP LOCKED
        )) RETURNING id
    ) SELECT ARRAY(SELECT id FROM gone) INTO removed;
    RETURN removed;
EXCEPTION WHEN lock_not_available THEN  -- on some conversation's messages, say: find it by halving
    IF cardinality(ids) = 1 THEN
        RETURN '{}';
    END IF;
    RETURN actors_remove_unlocked(ids[: cardinality(ids) / 2])
        || actors_remove_unlocked(ids[cardinality(ids) / 2 + 1 :]);
END $$;

CREATE FUNCTION actors_lock_totals() RETURNS void LANGUAGE sql AS $$
    SELECT actors_be_durable();
    -- A real write, so that stricter isolation levels see the conflict.
    UPDATE actors_store SET conversations = conversations;
    SELECT actors_mend_sequence();
$$;

-- The shortest prefix of `ids` whose conversations have about `most` messages in all.
CREATE FUNCTION actors_slice(ids uuid[], most bigint) RETURNS uuid[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    taken integer := 0;
BEGIN
    WHILE taken < cardinality(ids) AND most > 0 LOOP
        taken := taken + 1;
        most := most - (SELECT next_position FROM actors_conversations WHERE id = ids[taken]);
    END LOOP;
    RETURN ids[: taken];
END $$;

-- Returns, for each deletion, how many conversations were available, or NULL if one is locked.
CREATE FUNCTION actors_delete_each(deletions actors_deletion[], quickly_erased bigint)
RETURNS TABLE (available bigint) LANGUAGE plpgsql {by_index} AS $$
DECLARE
    d actors_deletion;
BEGIN
    FOREACH d IN ARRAY deletions LOOP
        available := 0;
        IF d.id IS NULL AND EXISTS (SELECT FROM actors_owner_counts WHERE owner = d.owner) THEN
            PERFORM actors_lock_totals();
            DELETE FROM actors_owner_counts WHERE owner = d.owner RETURNING conversations INTO available;
            SELECT coalesce(available, 0) - count(*) INTO available FROM actors_conversations
            WHERE expiry <= d.now AND NOT actors_in_time(d.now, expiry, deadline, holder)
                AND (owner = d.owner) IS TRUE AND NOT actors_awaits_erasure(owner, serial);
            INSERT INTO actors_erasures VALUES (d.owner, nextval('actors_recency'))
                ON CONFLICT (owner) DO UPDATE SET through = excluded.through;
            PERFORM actors_announce(ARRAY[d.owner], '{NULL}') WHERE available > quickly_erased;
        ELSIF EXISTS (
            SELECT FROM actors_conversations c
            WHERE id = d.id AND actors_is_available(c, d.owner, d.now)
        ) THEN
            PERFORM actors_lock_totals();
            -- It may have been handed over while this waited for the lock.
            IF EXISTS (SELECT FROM actors_conversations WHERE id = d.id AND (owner = d.owner) IS TRUE) THEN
                available := nullif(cardinality(actors_remove_unlocked(ARRAY[d.id])), 0);
            END IF;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;

CREATE FUNCTION actors_erase_slice(
    whose bytea, most bigint, most_messages bigint, OUT ids uuid[], OUT more boolean
) LANGUAGE plpgsql SET enable_bitmapscan = off {by_index} AS $$
DECLARE
    mark actors_erasures;
BEGIN
    ids := '{}';
    more := EXISTS (SELECT FROM actors_erasures WHERE owner = coalesce(whose, owner));
    IF NOT more THEN
        RETURN;
    END IF;
    PERFORM actors_lock_totals();
    -- At random, so that an owner whose rows are locked does not hold up the rest.
    SELECT * INTO mark FROM actors_erasures WHERE owner = coalesce(whose, owner)
    ORDER BY random() LIMIT 1;
    -- Newest first, since those are the likeliest to have a turn running.
    ids := actors_remove_unlocked(actors_slice(ARRAY(
        SELECT id FROM actors_conversations WHERE owner = mark.owner AND serial <= mark.through
        ORDER BY recency DESC LIMIT most FOR UPDATE SKIP LOCKED
    ), most_messages));
    DELETE FROM actors_erasures WHERE owner = mark.owner AND NOT EXISTS (
        SELECT FROM actors_conversations WHERE owner = mark.owner AND serial <= mark.through
    );
    more := EXISTS (SELECT FROM actors_erasures WHERE owner = coalesce(whose, owner));
END $$;

-- Removes expired conversations, records, workers and watchers, and says when to look again.
CREATE FUNCTION actors_purge(
    now bigint, most bigint, most_messages bigint, most_records bigint, OUT ids uuid[],
    OUT soonest bigint, OUT spared boolean, OUT more boolean, OUT awaits_erasure boolean
) LANGUAGE plpgsql {by_index} AS $$
DECLARE
    removed bigint;
    dead text[];
BEGIN
    PERFORM actors_purge_watchers();
    ids := '{}';
    PERFORM FROM actors_conversations
    WHERE expiry <= now AND NOT actors_in_time(now, expiry, deadline, holder) LIMIT 1;
    IF FOUND THEN
        PERFORM actors_lock_totals();
        ids := actors_remove_unlocked(actors_slice(ARRAY(
            SELECT id FROM actors_conversations
            WHERE expiry <= now AND NOT actors_in_time(now, expiry, deadline, holder)
            ORDER BY expiry LIMIT most FOR UPDATE SKIP LOCKED
        ), most_messages));
    END IF;
    dead := ARRAY(SELECT id FROM actors_workers WHERE until <= actors_clock() FOR UPDATE SKIP LOCKED);
    DELETE FROM actors_workers WHERE id = ANY (dead);
    PERFORM actors_announce_deaths(dead);
    DELETE FROM actors_notices WHERE (worker, id) IN (
        SELECT worker, id FROM actors_notices WHERE worker NOT IN (SELECT id FROM actors_workers)
        FOR UPDATE SKIP LOCKED
    );
    DELETE FROM actors_records WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM actors_records WHERE expires_at <= now
        ORDER BY expires_at LIMIT most_records FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS removed = ROW_COUNT;
    more := removed = most_records;

    SELECT expiry INTO soonest FROM actors_conversations
    WHERE expiry > now OR NOT actors_in_time(now, expiry, deadline, holder) ORDER BY expiry LIMIT 1;
    spared := EXISTS (
        SELECT FROM actors_conversations
        WHERE expiry <= now AND actors_in_time(now, expiry, deadline, holder)
    );
    awaits_erasure := EXISTS (SELECT FROM actors_erasures);
END $$;
