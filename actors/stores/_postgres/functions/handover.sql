-- Gives conversations to other owners. Only a conversation's own row names its owner, so nothing
-- moves. It changes the counts, and so takes its locks in the order that erasure.sql requires.

CREATE TYPE actors_arrival AS (
    name bytea, updated bigint, idle_timeout bigint, expiry bigint, goes_first boolean
);
CREATE TYPE actors_handover AS (
    id uuid, owner bytea, now bigint, ticket text, heir bytea, receipts text, max_per_owner bigint,
    arrival actors_arrival
);

CREATE FUNCTION actors_hand_over(handovers actors_handover[])
RETURNS TABLE (outcome text, last_receipts text) LANGUAGE plpgsql
SET enable_bitmapscan = off {by_index} AS $$
DECLARE
    h actors_handover;
    is_mine boolean;
    c actors_conversations;
BEGIN
    PERFORM actors_lock_totals();
    FOREACH h IN ARRAY handovers LOOP
        PERFORM FROM actors_conversations WHERE id = h.id FOR UPDATE SKIP LOCKED;
        is_mine := FOUND;
        SELECT * INTO c FROM actors_conversations WHERE id = h.id;
        last_receipts := c.receipts;
        IF NOT FOUND OR NOT actors_is_available(c, h.owner, h.now) THEN
            outcome := 'unavailable';
        ELSIF c.holder <> h.ticket THEN
            outcome := 'fenced';
        ELSIF NOT is_mine THEN
            outcome := 'locked';
        ELSIF actors_is_name_taken(h.heir, coalesce((h.arrival).name, c.name)) THEN
            outcome := 'name';
        ELSIF h.max_per_owner <= (SELECT conversations FROM actors_owner_counts WHERE owner = h.heir) THEN
            outcome := 'max_per_owner';
        ELSE
            PERFORM actors_move(h, h.arrival);
            outcome := 'done';
            last_receipts := h.receipts;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;

-- The new serial is above the mark of any earlier `delete_all` of the new owner's, so that does not
-- erase it. The recency must be above the mark too, or the listing would skip it.
CREATE FUNCTION actors_move(h actors_handover, a actors_arrival) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    latest bigint := nextval('actors_recency');
BEGIN
    UPDATE actors_conversations SET owner = h.heir, holder = '', waiting = '{}', receipts = h.receipts,
        version = version + 1, generation = generation + 1, name = coalesce(a.name, name),
        updated = coalesce(a.updated, updated), idle_timeout = coalesce(a.idle_timeout, idle_timeout),
        expiry = least(deadline, coalesce(a.expiry, expiry)), serial = latest,
        recency = CASE WHEN a.goes_first OR (recency >= 0 AND actors_awaits_erasure(h.heir, recency))
            THEN latest ELSE recency END
    WHERE id = h.id;
    UPDATE actors_store SET serial = latest;
    UPDATE actors_owner_counts SET conversations = conversations - 1 WHERE owner = h.owner;
    DELETE FROM actors_owner_counts WHERE owner = h.owner AND conversations = 0;
    INSERT INTO actors_owner_counts AS o VALUES (h.heir, 1)
        ON CONFLICT (owner) DO UPDATE SET conversations = o.conversations + 1;
    PERFORM actors_announce(ARRAY[h.owner, h.heir], ARRAY[h.id, h.id]);
END $$;
