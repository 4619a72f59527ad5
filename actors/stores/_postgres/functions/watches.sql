-- Watchers, and what is announced to them.
--
-- A transaction that looked for watchers just before one arrived may commit long after. So a new
-- watcher asks for actors_writers, and waits for those to end. That is enough as long as each writer
-- looks only after it has locked or written rows of actors_conversations or actors_erasures. It then
-- either has its lock when the watcher asks, or looks later than that.

CREATE TYPE actors_watch_poll AS (
    watcher text, number bigint, confirmed bigint, lasts bigint, added bytea[], dropped bytea[],
    seen uuid[], wants_writers boolean, now bigint
);
CREATE TYPE actors_announcement AS (id text, owner bytea, conversation text);

CREATE FUNCTION actors_is_running(holder text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT strpos(holder, '.turn.') > 0
$$;

-- Announces each of `ids` to the watchers of the owner at the same index. Checking for watchers
-- first is cheaper than an insert of no rows.
CREATE FUNCTION actors_announce(owners bytea[], ids uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM actors_watches WHERE owner = ANY (owners)) THEN
        INSERT INTO actors_announcements (watcher, owner, conversation)
        SELECT watcher, owner, changed FROM unnest(owners, ids) news (whose, changed), actors_watches
        WHERE owner = ANY (ARRAY[whose]);
    END IF;
END $$;

CREATE FUNCTION actors_announce_deaths(workers text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(workers) > 0 AND EXISTS (SELECT FROM actors_watchers) THEN
        PERFORM actors_announce(array_agg(owner), array_agg(id)) FROM actors_conversations
        WHERE id = ANY (ARRAY(SELECT scope FROM actors_records WHERE expires_at > 0))
            AND split_part(holder, '.', 1) = ANY (workers);
    END IF;
END $$;

-- The transactions that may have looked for watchers already. Under a stricter isolation level, a
-- call sees only the watchers that were there when it began, which is before it has any lock. So at
-- such a level, every call of ours counts.
CREATE FUNCTION actors_writers() RETURNS text[] LANGUAGE sql AS $$
    SELECT ARRAY(
        SELECT DISTINCT virtualtransaction FROM pg_locks WHERE pid <> pg_backend_pid() AND (
            mode IN ('RowShareLock', 'RowExclusiveLock')
            AND relation IN ('actors_conversations'::regclass, 'actors_erasures'::regclass)
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
            OR current_setting('transaction_isolation') <> 'read committed' AND pid IN (
                SELECT pid FROM pg_stat_activity
                WHERE datname = current_database() AND query ~ '^SELECT .* FROM actors_\w+\('
            )
        )
    )
$$;

CREATE FUNCTION actors_purge_watchers() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    lapsed text[] := ARRAY(
        SELECT id FROM actors_watchers WHERE until <= actors_clock() FOR UPDATE SKIP LOCKED
    );
BEGIN
    IF cardinality(lapsed) > 0 THEN
        DELETE FROM actors_watchers WHERE id = ANY (lapsed);
        DELETE FROM actors_watches WHERE watcher = ANY (lapsed);
    END IF;
    -- Remove every announcement that has no watcher, since a writer may have announced to a watcher
    -- that the last purge removed.
    DELETE FROM actors_announcements WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM actors_announcements WHERE watcher NOT IN (SELECT id FROM actors_watchers)
        FOR UPDATE SKIP LOCKED
    ));
END $$;

-- Whether the watcher is as the poll expects. If so, it makes the poll's changes to the watcher.
CREATE FUNCTION actors_update_watcher(p actors_watch_poll) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF p.lasts IS NULL THEN
        RETURN EXISTS (SELECT FROM actors_watchers WHERE id = p.watcher AND last_poll >= p.confirmed);
    END IF;
    INSERT INTO actors_watchers SELECT p.watcher, 0, 0 WHERE p.confirmed = 0 ON CONFLICT DO NOTHING;
    UPDATE actors_watchers SET until = actors_clock() + p.lasts, last_poll = p.number
    WHERE id = p.watcher AND last_poll BETWEEN p.confirmed AND p.number - 1;
    IF NOT FOUND THEN
        RETURN false;
    ELSIF p.lasts = 0 THEN
        PERFORM actors_purge_watchers();
    ELSE
        INSERT INTO actors_watches SELECT unnest(p.added), p.watcher ON CONFLICT DO NOTHING;
        DELETE FROM actors_watches WHERE owner = ANY (p.dropped) AND watcher = p.watcher;
    END IF;
    RETURN true;
END $$;

-- A poll does not wait for the disk, since the next poll would find out if a crash had undone it.
CREATE FUNCTION actors_poll_watches(
    p actors_watch_poll, most bigint, OUT is_known boolean, OUT unseen actors_announcement[],
    OUT writers text[], OUT needs_purge boolean
) LANGUAGE plpgsql SET enable_bitmapscan = off {by_index} AS $$
BEGIN
    PERFORM actors_be_durable(false);
    is_known := actors_update_watcher(p);
    IF is_known AND cardinality(p.seen) > 0 THEN
        DELETE FROM actors_announcements WHERE ctid = ANY (ARRAY(SELECT (
            SELECT ctid FROM actors_announcements WHERE watcher = p.watcher AND id = seen
        ) FROM unnest(p.seen) seen));
    END IF;
    unseen := ARRAY(
        SELECT (id::text, owner, conversation::text)::actors_announcement
        FROM actors_announcements WHERE watcher = p.watcher LIMIT most
    );
    writers := CASE WHEN p.wants_writers THEN actors_writers() ELSE '{}' END;
    needs_purge := EXISTS (SELECT FROM actors_conversations WHERE expiry <= p.now)
        OR EXISTS (SELECT FROM actors_erasures)
        OR EXISTS (SELECT FROM actors_workers WHERE until <= actors_clock());
END $$;
