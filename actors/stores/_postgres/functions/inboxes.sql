-- Inboxes, their posts and their posts' keys.

CREATE TYPE actors_posting AS (
    id uuid, owner bytea, now bigint, stamp bigint, expiry bigint, key text, body bytea
);
CREATE TYPE actors_post AS (number bigint, stamp bigint, body bytea);

CREATE FUNCTION actors_add_post(target uuid, at bigint, value bytea) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO actors_posts (conversation, stamp, body) VALUES (target, at, value);
    INSERT INTO actors_inboxes AS i (conversation, oldest, newest) VALUES (target, at, at)
        ON CONFLICT (conversation) DO UPDATE SET newest = greatest(i.newest, at);
END $$;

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
        PERFORM FROM actors_conversations c WHERE id = p.id AND id <> ALL (skipped)
            AND actors_available(c, p.owner, p.now) FOR NO KEY UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            PERFORM FROM actors_conversations c
            WHERE id = p.id AND actors_available(c, p.owner, p.now);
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
