-- Every call from a worker is one statement, so a worker that freezes never holds a row lock.
-- The busy ones are functions because the server then keeps their plans, even behind PgBouncer.
-- The types mirror the records of the same names in stores/_protocol.py and
-- stores/_durable/database.py, field by field. For a step, see `_as_row` in database.py.

CREATE TYPE actors_span AS (low bigint, high bigint);
CREATE TYPE actors_message AS (
    position bigint, time bigint, said boolean, alias text, systems text, body bytea, metadata bytea
);
CREATE TYPE actors_head AS (
    version bigint, next_position bigint, remembered text, intact_from bigint, cut boolean,
    keys text, receipts text, rewrites bigint
);
CREATE TYPE actors_write AS (
    head actors_head, updated bigint, expiry bigint, erased actors_span[],
    inserted actors_message[], reshaped boolean, cleared_at bigint, outline text, metadata bytea,
    metadata_version bigint, summary bytea, received bigint, answers_inbox boolean
);
CREATE TYPE actors_known AS (
    receipts text, generation bigint, metadata_version bigint, position bigint, time bigint
);
CREATE TYPE actors_stored AS (
    head actors_head, deadline bigint, expiry bigint, generation bigint, metadata_version bigint,
    metadata bytea, summary bytea, outline text, messages actors_message[], is_bulky boolean
);
CREATE TYPE actors_step AS (
    id uuid, owner bytea, now bigint, expect text, become text, write actors_write, joins text,
    leaves text, notify boolean, known actors_known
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
CREATE FUNCTION actors_available(c actors_conversations, whose bytea, now bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT (c.owner = whose) IS TRUE AND actors_in_time(now, c.expiry, c.deadline, c.holder)
        AND NOT actors_awaits_erasure(c.owner, c.serial)
$$;

-- Makes this transaction wait for the disk, whatever the role's or the server's default.
-- The server commits only once it has sent the rows, so a worker that froze in the middle of a large
-- reply would keep its locks. The timeout ends that connection.
CREATE FUNCTION actors_flush() RETURNS text LANGUAGE sql AS $$
    SELECT concat(
        set_config('tcp_user_timeout', '5s', true),
        CASE WHEN current_setting('synchronous_commit') NOT IN ('on', 'remote_apply')
            THEN set_config('synchronous_commit', 'on', true) END
    )
$$;
