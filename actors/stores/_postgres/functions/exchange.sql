-- Takes a batch of steps: locks their rows, judges each step, and then writes what follows.

CREATE TYPE actors_answer AS (
    outcome text, swapped boolean, holder text, alive boolean, waiting text[], has_record boolean,
    stored actors_stored
);
-- The decision on one step. Its first five fields are those of actors_answer.
CREATE TYPE actors_verdict AS (
    outcome text, swapped boolean, holder text, alive boolean, waiting text[],
    id uuid, commits boolean, moves_lease boolean, notifies text, lacks actors_known,
    probe actors_selection, now bigint, owner bytea,
    is_news boolean  -- whether to tell watchers; checking here saves unwatched turns a statement
);

-- Whether a step could change a row. A step that cannot takes no lock, and so blocks nobody.
CREATE FUNCTION actors_moves(step actors_step, holder text, waiting text[]) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(
        holder = step.expect OR step.leaves = ANY (waiting)
        OR (step.joins IS NOT NULL AND step.joins <> ALL (waiting)),
        false
    )
$$;

CREATE FUNCTION actors_no_verdict(outcome text) RETURNS actors_verdict LANGUAGE sql IMMUTABLE AS $$
    SELECT (outcome, false, '', false, '{}', NULL, false, false, NULL, NULL, NULL, 0, NULL, false)
        ::actors_verdict
$$;

-- The rules of stores/_steps.py. `locks` has, for each step, the id of the row that it has locked.
-- Only the first step to lock a row may change it, and any other is told to wait.
CREATE FUNCTION actors_judge(steps actors_step[], locks uuid[]) RETURNS actors_verdict[]
LANGUAGE plpgsql AS $$
DECLARE
    erasing boolean := EXISTS (SELECT FROM actors_erasures);
BEGIN
    RETURN ARRAY(
        SELECT coalesce((
            SELECT CASE WHEN must_wait THEN actors_no_verdict('locked') ELSE (
                'found', swapped, new_holder,
                swapped OR actors_alive(coalesce(nullif(holder, ''), new_waiting[1], '')),
                new_waiting, id, swapped AND writes,
                NOT (swapped AND writes) AND (new_holder, new_waiting) <> (holder, waiting),
                CASE WHEN (step).notify AND holder <> '' THEN split_part(holder, '.', 1) END,
                CASE WHEN is_stale AND NOT (swapped AND writes) THEN (step).known END,
                (step).probe, (step).now, owner,
                ((swapped AND writes) OR actors_is_running(holder) <> actors_is_running(new_holder))
                    AND (SELECT true FROM actors_watches w WHERE w.owner = c.owner LIMIT 1)
            )::actors_verdict END
            FROM actors_conversations c,
            LATERAL (
                SELECT array_remove(waiting, (step).leaves) line,
                    (step).write.expiry IS NOT NULL writes,
                    actors_moves(step, holder, waiting)
                        AND array_position(locks, id) IS DISTINCT FROM place must_wait,
                    (receipts, generation, metadata_version) <> (
                        (step).known.receipts, (step).known.generation,
                        (step).known.metadata_version
                    ) is_stale
            ) found,
            LATERAL (
                SELECT coalesce(holder = (step).expect, false)  -- the fence: see _leases/lease.py
                    AND coalesce(line[1] = (step).joins, true)
                    AND (NOT writes OR (step).write.head.version = version + 1)
                    AND ((step).write.metadata IS NULL
                        OR (step).write.metadata_version = metadata_version + 1) swapped
                OFFSET 0  -- stops the planner from recomputing `swapped` at each use
            ) swap,
            LATERAL (
                SELECT CASE WHEN swapped THEN (step).become ELSE holder END new_holder, CASE
                    WHEN swapped THEN array_remove(line, (step).joins)
                    WHEN (step).joins IS NULL OR (step).joins = ANY (line) THEN line
                    ELSE line || (step).joins
                END new_waiting
            ) after
            WHERE id = (step).id AND owner = coalesce((step).owner, owner)
                AND ((step).owner IS NULL OR actors_in_time((step).now, expiry, deadline, holder))
                AND NOT (erasing AND actors_awaits_erasure(owner, serial))
        ), actors_no_verdict('unavailable'))
        FROM (SELECT unnest(steps) step, generate_subscripts(steps, 1) place) batch
    );
END $$;

-- A row that another transaction has locked is skipped, so that it holds up no other and no two
-- batches can deadlock.
CREATE FUNCTION actors_take_steps(header bytea, steps actors_step[], most_bytes bigint, room bigint)
RETURNS SETOF actors_answer LANGUAGE plpgsql SET lock_timeout = '5ms'
SET enable_bitmapscan = off {by_index} AS $$
DECLARE
    locks uuid[];
    verdicts actors_verdict[];
    verdict actors_verdict;
    stored actors_stored;
    has_record boolean;
    has_commits boolean := false;
    has_leases boolean := false;
    news uuid[];
    owners bytea[];  -- the owner of each conversation in `news`
BEGIN
    -- A batch that only looks must run no statement that a read-only server would refuse.
    IF EXISTS (
        SELECT FROM (SELECT unnest(steps) step) batch
        WHERE (step).expect IS NOT NULL OR (step).leaves IS NOT NULL
    ) THEN
        locks := ARRAY(
            SELECT (
                SELECT id FROM actors_conversations c
                WHERE id = (step).id AND owner = coalesce((step).owner, owner)
                    AND actors_moves(step, c.holder, c.waiting)
                FOR NO KEY UPDATE SKIP LOCKED
            ) FROM (SELECT unnest(steps) step) batch
        );
    END IF;
    verdicts := actors_judge(steps, locks);

    FOREACH verdict IN ARRAY verdicts LOOP
        has_commits := has_commits OR verdict.commits;
        has_leases := has_leases OR verdict.moves_lease;
        IF verdict.is_news THEN
            news := news || verdict.id;
            owners := owners || verdict.owner;
        END IF;
        IF verdict.notifies IS NOT NULL THEN
            INSERT INTO actors_notices (worker, conversation) VALUES (verdict.notifies, verdict.id);
        END IF;
        stored := NULL;
        IF (verdict.lacks).receipts IS NOT NULL THEN
            stored := actors_load(verdict.id, verdict.owner, verdict.lacks, least(most_bytes, room));
            room := room - (SELECT coalesce(sum(octet_length(body)), 0) FROM unnest(stored.messages));
        END IF;
        has_record := false;
        IF (verdict.probe).kind IS NOT NULL THEN
            has_record := EXISTS (
                SELECT FROM actors_records r
                WHERE scope = verdict.id AND actors_selects(verdict.probe, r, verdict.now)
            );
        END IF;
        RETURN NEXT (
            verdict.outcome, verdict.swapped, verdict.holder, verdict.alive, verdict.waiting,
            has_record, stored
        )::actors_answer;
    END LOOP;

    IF has_leases THEN
        UPDATE actors_conversations c SET holder = v.holder, waiting = v.waiting
        FROM unnest(verdicts) v WHERE v.moves_lease AND c.id = ANY (ARRAY[v.id]);
    END IF;
    IF has_commits THEN
        PERFORM actors_note_key(header), actors_apply(ARRAY(
            SELECT ((v).id, (v).holder, (step).write)::actors_commit
            FROM (SELECT unnest(steps) step, unnest(verdicts) v) batch WHERE (v).commits
        ));
    END IF;
    IF news IS NOT NULL THEN
        PERFORM actors_announce(owners, news);
    END IF;
END $$;

-- Only a conversation's own row can be skipped. If someone has locked its messages, say, the batch
-- times out at once and is undone. Each step then goes alone, and only that one is told to wait.
CREATE FUNCTION actors_exchange(header bytea, steps actors_step[], most_bytes bigint, room bigint)
RETURNS SETOF actors_answer LANGUAGE plpgsql AS $$
DECLARE
    step actors_step;
    flushing text := actors_be_durable();
BEGIN
    BEGIN
        RETURN QUERY SELECT * FROM actors_take_steps(header, steps, most_bytes, room);
        RETURN;
    EXCEPTION WHEN lock_not_available THEN
        -- If a whole table is locked, wait for it here.
        PERFORM FROM actors_conversations, actors_messages LIMIT 0;
    END;
    FOREACH step IN ARRAY steps LOOP
        BEGIN
            RETURN QUERY SELECT *
                FROM actors_take_steps(header, ARRAY[step], most_bytes, room / cardinality(steps));
        EXCEPTION WHEN lock_not_available THEN
            RETURN QUERY VALUES ('locked', false, '', false, '{}'::text[], false, NULL::actors_stored);
        END;
    END LOOP;
END $$;
