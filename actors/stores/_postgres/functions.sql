-- Every call from a worker is one statement, so a worker that freezes never holds a row lock.
-- The busy ones are functions because the server then keeps their plans, even behind PgBouncer.
-- The types mirror the records of the same names in stores/_protocol.py, field by field.

CREATE TYPE actors_span AS (low bigint, high bigint);
CREATE TYPE actors_stretch AS (low bigint, high bigint, most bigint);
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
    metadata bytea, summary bytea, outline text, messages actors_message[]
);
CREATE TYPE actors_step AS (
    id uuid, owner bytea, now bigint, expect text, become text, write actors_write, joins text,
    leaves text, notify boolean, known actors_known
);
CREATE TYPE actors_old_post AS (stamp bigint, body bytea);
CREATE TYPE actors_new AS (
    id uuid, owner bytea, name bytea, created bigint, deadline bigint, max_conversations bigint,
    max_per_owner bigint, write actors_write, posts actors_old_post[]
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

CREATE FUNCTION actors_deleted() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
    ids uuid[] := ARRAY(SELECT id FROM deleted);
BEGIN
    IF cardinality(ids) > 0 THEN
        PERFORM actors_flush();
        DELETE FROM actors_messages WHERE conversation = ANY (ids);
        DELETE FROM actors_outlines WHERE conversation = ANY (ids);
        DELETE FROM actors_replies WHERE conversation = ANY (ids);
        DELETE FROM actors_inboxes WHERE conversation = ANY (ids);
        DELETE FROM actors_posts WHERE conversation = ANY (ids);
        DELETE FROM actors_post_keys WHERE conversation = ANY (ids);
        INSERT INTO actors_notices (worker, conversation)
            SELECT split_part(holder, '.', 1), id FROM deleted WHERE holder <> '';
        UPDATE actors_store SET conversations = conversations - cardinality(ids);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER deleted AFTER DELETE ON actors_conversations REFERENCING OLD TABLE AS deleted
    FOR EACH STATEMENT EXECUTE FUNCTION actors_deleted();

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

CREATE FUNCTION actors_add_post(target uuid, at bigint, value bytea) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO actors_posts (conversation, stamp, body) VALUES (target, at, value);
    INSERT INTO actors_inboxes AS i (conversation, oldest, newest) VALUES (target, at, at)
        ON CONFLICT (conversation) DO UPDATE SET newest = greatest(i.newest, at);
END $$;

-- What a reader lacks. STABLE, so that the row and its messages come from one moment.
CREATE FUNCTION actors_load(target uuid, known actors_known) RETURNS actors_stored
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c actors_conversations;
    outline text;
    since bigint := known.position + 1;
    span json;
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
        messages := messages || ARRAY(
            SELECT (m.position, m.time, said, alias, systems, body, metadata)::actors_message
            FROM actors_messages m WHERE conversation = target
            AND m.position BETWEEN greatest((span ->> 0)::bigint, since) AND (span ->> 1)::bigint
        );
    END LOOP;
    RETURN (
        (c.version, c.next_position, c.remembered, c.intact_from, c.cut, c.keys, c.receipts,
            c.rewrites)::actors_head,
        c.deadline, c.expiry, c.generation, c.metadata_version, c.metadata, c.summary, outline,
        messages
    );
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
CREATE FUNCTION actors_exchange(steps actors_step[]) RETURNS TABLE (
    outcome text, swapped boolean, holder text, alive boolean, waiting text[], stored actors_stored
) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    step actors_step;
    r record;
    locked boolean;
    writes boolean;
    flushing text := actors_flush();
BEGIN
    FOREACH step IN ARRAY steps LOOP
        outcome := 'found';
        stored := NULL;
        locked := false;
        IF step.expect IS NOT NULL OR step.leaves IS NOT NULL THEN
            SELECT c.holder, c.waiting, owner, expiry, deadline, version, metadata_version,
                generation, receipts
            INTO r FROM actors_conversations c
            WHERE id = step.id AND owner = coalesce(step.owner, owner)
                AND actors_moves(step, c.holder, c.waiting)
            FOR NO KEY UPDATE SKIP LOCKED;
            locked := FOUND;
        END IF;
        IF NOT locked THEN
            SELECT c.holder, c.waiting, owner, expiry, deadline, version, metadata_version,
                generation, receipts
            INTO r FROM actors_conversations c
            WHERE id = step.id AND owner = coalesce(step.owner, owner);
        END IF;
        IF NOT FOUND OR (
            step.owner IS NOT NULL AND NOT actors_in_time(step.now, r.expiry, r.deadline, r.holder)
        ) THEN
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
        swapped := coalesce(holder = step.expect, false)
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
                SET holder = actors_exchange.holder, waiting = actors_exchange.waiting
                WHERE id = step.id;
            END IF;
            IF (step.known).receipts <> r.receipts OR (step.known).generation <> r.generation
                OR (step.known).metadata_version <> r.metadata_version THEN
                stored := actors_load(step.id, step.known);
            END IF;
        END IF;
        alive := swapped OR actors_alive(coalesce(nullif(holder, ''), waiting[1], ''));
        RETURN NEXT;
    END LOOP;
END $$;

-- For each, NULL if it was created, or else the reason that it was not.
CREATE FUNCTION actors_create(news actors_new[]) RETURNS TABLE (refusal text) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    n actors_new;
    total bigint;
BEGIN
    PERFORM actors_flush();
    SELECT conversations INTO total FROM actors_store FOR UPDATE;  -- one creator at a time
    FOREACH n IN ARRAY news LOOP
        refusal := CASE
            WHEN n.name IS NOT NULL AND EXISTS (
                SELECT FROM actors_conversations WHERE owner = n.owner AND name = n.name
            ) THEN 'name'
            WHEN n.max_per_owner IS NOT NULL AND n.max_per_owner <= (
                SELECT count(*) FROM actors_conversations WHERE owner = n.owner
            ) THEN 'max_per_owner'
            WHEN n.max_conversations <= total THEN 'max_conversations'
        END;
        RETURN NEXT;
        CONTINUE WHEN refusal IS NOT NULL;
        INSERT INTO actors_conversations (id, owner, name, created, updated, deadline, expiry, metadata)
            VALUES (n.id, n.owner, n.name, n.created, 0, n.deadline, (n.write).expiry, '');
        PERFORM actors_commit(n.id, '', n.write);
        PERFORM actors_add_post(n.id, p.stamp, p.body) FROM unnest(n.posts) p;
        total := total + 1;
    END LOOP;
    UPDATE actors_store SET conversations = total WHERE conversations <> total;
END $$;

CREATE FUNCTION actors_said(target uuid, stretches actors_stretch[], backwards boolean)
RETURNS actors_message[] LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off AS $$
BEGIN
    IF backwards THEN
        RETURN ARRAY(SELECT said.message FROM unnest(stretches) s, LATERAL (
            SELECT (m.position, m.time, m.said, alias, systems, body, metadata)::actors_message
            FROM actors_messages m WHERE conversation = target AND m.said
            AND m.position BETWEEN s.low AND s.high ORDER BY m.position DESC LIMIT s.most
        ) said (message));
    END IF;
    RETURN ARRAY(SELECT said.message FROM unnest(stretches) s, LATERAL (
        SELECT (m.position, m.time, m.said, alias, systems, body, metadata)::actors_message
        FROM actors_messages m WHERE conversation = target AND m.said
        AND m.position BETWEEN s.low AND s.high ORDER BY m.position LIMIT s.most
    ) said (message));
END $$;

-- Whether the version was still `expected`, or NULL if another transaction has the row locked.
CREATE FUNCTION actors_annotate(
    target uuid, whose bytea, now bigint, message bigint, expected bigint, value bytea
) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM actors_flush();
    PERFORM FROM actors_conversations WHERE id = target AND owner = whose
        AND actors_in_time(now, expiry, deadline, holder) FOR NO KEY UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        PERFORM FROM actors_conversations WHERE id = target AND owner = whose
            AND actors_in_time(now, expiry, deadline, holder);
        RETURN nullif(FOUND, true);
    END IF;
    IF message IS NULL THEN
        UPDATE actors_conversations SET metadata = value, metadata_version = expected + 1
        WHERE id = target AND metadata_version = expected;
        RETURN FOUND;
    END IF;
    UPDATE actors_conversations SET generation = expected + 1
    WHERE id = target AND generation = expected;
    IF FOUND THEN
        UPDATE actors_messages SET metadata = value
        WHERE conversation = target AND position = message;
    END IF;
    RETURN FOUND;
END $$;

CREATE TYPE actors_publication AS (
    conversation uuid, id text, progress bytea, until bigint, parent_id text, opens boolean,
    key text, events bytea, total bigint
);
CREATE TYPE actors_reply_read AS (
    conversation uuid, owner bytea, now bigint, id text, key text, seen bigint
);
CREATE TYPE actors_published AS (total bigint, body bytea);

CREATE FUNCTION actors_publish(publications actors_publication[]) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    p actors_publication;
BEGIN
    FOREACH p IN ARRAY publications LOOP
        -- A deletion cannot see a reply that is being opened, so the next publication erases it.
        IF NOT EXISTS (SELECT FROM actors_conversations WHERE id = p.conversation) THEN
            DELETE FROM actors_replies WHERE conversation = p.conversation;
        ELSIF p.opens THEN
            UPDATE actors_replies SET key = NULL WHERE conversation = p.conversation AND key = p.key;
            INSERT INTO actors_replies (conversation, id, parent_id, key, progress)
                VALUES (p.conversation, p.id, p.parent_id, p.key, p.progress) ON CONFLICT DO NOTHING;
        ELSE
            UPDATE actors_replies SET progress = p.progress, until = p.until,
                ended = p.until IS NOT NULL, total = greatest(total, p.total)
            WHERE conversation = p.conversation AND id = p.id AND NOT ended;
            IF FOUND AND p.events <> '' THEN
                INSERT INTO actors_events (conversation, reply, total, body)
                    VALUES (p.conversation, p.id, p.total, p.events) ON CONFLICT DO NOTHING;
            END IF;
        END IF;
    END LOOP;
END $$;

-- A row for each read whose conversation is available, with its place among the reads.
CREATE FUNCTION actors_read_replies(reads actors_reply_read[]) RETURNS TABLE (
    place bigint, id text, parent_id text, progress bytea, ended boolean, total bigint,
    alive boolean, holds boolean, events actors_published[]
) LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_mergejoin = off SET enable_hashjoin = off SET jit = off AS $$
BEGIN
    RETURN QUERY SELECT w.ordinality, r.id, r.parent_id, r.progress, r.ended, r.total,
        actors_alive(r.id), starts_with(c.holder, r.id || '.'), ARRAY(
            SELECT (e.total, e.body)::actors_published FROM actors_events e
            WHERE e.conversation = c.id AND e.reply = r.id AND e.total > w.seen
        )
    FROM unnest(reads) WITH ORDINALITY w
    JOIN actors_conversations c ON c.id = w.conversation AND c.owner = w.owner
        AND actors_in_time(w.now, c.expiry, c.deadline, c.holder)
    LEFT JOIN actors_replies r ON r.conversation = c.id AND r.id = CASE
        WHEN w.id IS NOT NULL THEN w.id
        WHEN w.key IS NULL THEN split_part(c.holder, '.', 1) || '.' || split_part(c.holder, '.', 2)
        ELSE (SELECT max(k.id) FROM actors_replies k WHERE k.conversation = c.id AND k.key = w.key)
    END AND (r.until IS NULL OR w.now < r.until);
END $$;

CREATE TYPE actors_posting AS (
    id uuid, owner bytea, now bigint, stamp bigint, expiry bigint, key text, body bytea
);
CREATE TYPE actors_post AS (number bigint, stamp bigint, body bytea);

-- Each post is numbered under its conversation's row lock, so numbers rise in the order of commits.
CREATE FUNCTION actors_take_posts(
    postings actors_posting[], most bigint, most_bytes bigint, keys_last bigint
) RETURNS TABLE (outcome text) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    p actors_posting;
    waiting_posts bigint;
    waiting_bytes bigint;
    skipped uuid[] := '{}';  -- or a later post could overtake one that must be sent again
BEGIN
    PERFORM actors_flush();
    FOREACH p IN ARRAY postings LOOP
        PERFORM FROM actors_conversations WHERE id = p.id AND owner = p.owner AND id <> ALL (skipped)
            AND actors_in_time(p.now, expiry, deadline, holder) FOR NO KEY UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            PERFORM FROM actors_conversations WHERE id = p.id AND owner = p.owner
                AND actors_in_time(p.now, expiry, deadline, holder);
            outcome := CASE WHEN FOUND THEN 'locked' END;
            skipped := skipped || ARRAY(SELECT p.id WHERE FOUND);
            RETURN NEXT;
            CONTINUE;
        END IF;
        SELECT count(*), coalesce(sum(length(body)), 0) INTO waiting_posts, waiting_bytes
        FROM actors_posts WHERE conversation = p.id;
        outcome := CASE
            WHEN EXISTS (
                SELECT FROM actors_post_keys
                WHERE conversation = p.id AND key = p.key AND stamp > p.stamp - keys_last
            ) THEN 'repeated'
            WHEN waiting_posts >= most THEN 'too many'
            WHEN waiting_bytes + length(p.body) > most_bytes THEN 'too large'
            ELSE 'posted'
        END;
        RETURN NEXT;
        CONTINUE WHEN outcome <> 'posted';
        PERFORM actors_add_post(p.id, p.stamp, p.body);
        INSERT INTO actors_post_keys SELECT p.id, p.stamp, p.key WHERE p.key IS NOT NULL
            ON CONFLICT (conversation, key) DO UPDATE SET stamp = excluded.stamp;
        -- Even if nothing changes, so that a commit under a stricter isolation notices the post.
        UPDATE actors_conversations SET expiry = greatest(expiry, least(deadline, p.expiry))
        WHERE id = p.id;
    END LOOP;
END $$;
