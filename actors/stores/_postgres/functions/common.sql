-- Every call from a worker is one statement, so a worker that freezes never holds a row lock.
-- The busy ones are functions because the server then keeps their plans, even behind PgBouncer.
-- The types mirror the records of the same names in stores/_protocol.py, stores/_durable/database.py
-- and _history/log/records.py, field by field. For a step, see `_as_row` in database.py.

CREATE TYPE actors_span AS (low bigint, high bigint);
CREATE TYPE actors_message AS (
    position bigint, time bigint, said boolean, alias text, systems text, body bytea, metadata bytea
);
CREATE TYPE actors_record AS (
    kind text, key text, seq bigint, body bytea, due_at bigint, expires_at bigint
);
CREATE TYPE actors_selection AS (kind text, key text, low bigint, high bigint);
CREATE TYPE actors_record_change AS (
    put actors_record[], erase actors_selection[], erase_all_but actors_selection[]
);
CREATE TYPE actors_head AS (
    version bigint, next_position bigint, remembered text, details text, receipts text
);
CREATE TYPE actors_write AS (
    head actors_head, updated bigint, idle_timeout bigint, expiry bigint, metadata_version bigint,
    metadata bytea, summary bytea, outline text, inserted actors_message[],
    records actors_record_change, erased actors_span[], reshaped boolean, recency bigint
);
CREATE TYPE actors_known AS (
    receipts text, generation bigint, metadata_version bigint, position bigint, time bigint
);
CREATE TYPE actors_stored AS (
    head actors_head, deadline bigint, idle_timeout bigint, expiry bigint, generation bigint,
    metadata_version bigint, metadata bytea, summary bytea, outline text, messages actors_message[]
);
CREATE TYPE actors_step AS (
    id uuid, owner bytea, now bigint, known actors_known, probe actors_selection, expect text,
    become text, joins text, write actors_write, leaves text, notify boolean
);

-- Not now(), which stands still for a whole transaction.
CREATE FUNCTION actors_clock() RETURNS bigint LANGUAGE sql AS $$
    SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::bigint * 1000
$$;

CREATE FUNCTION actors_alive(holder text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN holder <> '' AND EXISTS (
        SELECT FROM actors_workers WHERE id = split_part(holder, '.', 1) AND until > actors_clock()
    );
END $$;

CREATE FUNCTION actors_in_time(now bigint, expiry bigint, deadline bigint, holder text)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT now < expiry OR (now < deadline AND actors_alive(holder))
$$;

CREATE FUNCTION actors_awaits_erasure(whose bytea, serial bigint) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM actors_erasures WHERE owner = whose AND through >= serial);
END $$;

-- `IS TRUE` keeps the planner off the owner's index, which may lead to very many rows.
CREATE FUNCTION actors_is_available(c actors_conversations, whose bytea, now bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT (c.owner = whose) IS TRUE AND actors_in_time(now, c.expiry, c.deadline, c.holder)
        AND NOT actors_awaits_erasure(c.owner, c.serial)
$$;

-- Sets whether this transaction waits for the disk, whatever the role's or the server's default.
-- The server commits only once it has sent the rows, so a worker that froze in the middle of a
-- large reply would keep its locks. The timeout ends that connection.
CREATE FUNCTION actors_be_durable(wanted boolean DEFAULT true) RETURNS text LANGUAGE sql AS $$
    SELECT concat(set_config('tcp_user_timeout', '5s', true), CASE
        WHEN NOT wanted THEN set_config('synchronous_commit', 'off', true)
        WHEN current_setting('synchronous_commit') NOT IN ('on', 'remote_apply')
            THEN set_config('synchronous_commit', 'on', true)
    END)
$$;

-- Every write of a value begins here. stores/_durable/keyring.py has the rules.
CREATE FUNCTION actors_note_key(mine bytea) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    listed bytea[] := ARRAY(SELECT header FROM actors_keys);
BEGIN
    IF mine = '' AND mine <> ANY (listed) THEN
        RAISE 'the store is encrypted' USING ERRCODE = 'AC001';
    ELSIF mine <> ALL (listed) THEN
        INSERT INTO actors_keys VALUES (mine) ON CONFLICT DO NOTHING;
    END IF;
END $$;

-- A sequence does not travel with logical replication, and if it began again then new conversations
-- would pass for the oldest. actors_store does travel, and has a value that the sequence once gave.
-- It runs with its owner's rights, since a worker may not set a sequence.
CREATE FUNCTION actors_mend_sequence() RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    IF (SELECT serial FROM actors_store) > (SELECT last_value FROM actors_recency) THEN
        PERFORM setval('actors_recency', greatest(
            (SELECT serial FROM actors_store), (SELECT max(recency) FROM actors_conversations),
            (SELECT max(through) FROM actors_erasures), nextval('actors_recency')
        ));
    END IF;
END $$;
