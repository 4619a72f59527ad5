-- Migrates format 2. Ciphertext is moved as it is, so this needs no encryption key.
--
-- No function that an earlier release calls is left under its name and with its arguments, so a
-- worker that is still running can do nothing. A call that was waiting for our locks goes on in its
-- old function, so actors_available and actors_lock_counts, which it needs next, must not return.

DROP FUNCTION IF EXISTS actors_deleted, actors_created CASCADE;
DROP FUNCTION IF EXISTS actors_clock, actors_alive, actors_in_time, actors_awaits_erasure,
    actors_available, actors_flush, actors_size, actors_remove_unlocked, actors_lock_counts,
    actors_slice, actors_erase, actors_expire, actors_purge, actors_add_post;
DROP TYPE IF EXISTS actors_span, actors_message, actors_head, actors_write, actors_known,
    actors_stored, actors_step, actors_stretch, actors_log_read, actors_commit, actors_verdict,
    actors_deletion, actors_old_post, actors_new, actors_listing, actors_metadata_write,
    actors_publication, actors_reply_read, actors_published, actors_posting, actors_post CASCADE;
-- Replies are left behind. They could be followed for only two minutes, and their messages stay.
DROP TABLE IF EXISTS actors_events, actors_replies, actors_workers, actors_notices;

ALTER TABLE actors_store
    ADD id uuid NOT NULL DEFAULT gen_random_uuid(), ADD serial bigint NOT NULL DEFAULT 0;
UPDATE actors_store SET format = 3, serial = coalesce((SELECT max(recency) FROM actors_conversations), 0);
ALTER TABLE actors_conversations
    ADD idle_timeout bigint NOT NULL DEFAULT 0,
    ADD numbered bigint NOT NULL DEFAULT 0,
    ADD details text NOT NULL DEFAULT '[]';

{schema};

-- The idle timeout was not stored, but the expiry was set from it at the last commit or post.
-- Where `replace` may have been used, nothing older than the window counts as dialogue. Nobody
-- counted the replaces of format 1, whose messages have no `systems`, or those before a restore.
UPDATE actors_conversations c SET holder = '', waiting = '{}', (idle_timeout, numbered) = (
    SELECT CASE WHEN active < expiry AND expiry < deadline THEN expiry - active
        ELSE 9223372036854775807 END,
        greatest(last_post, (SELECT tried FROM actors_inboxes WHERE conversation = c.id), 0)
    FROM (
        SELECT greatest(max(stamp), c.updated, 0) AS active, max(number) AS last_post
        FROM actors_posts WHERE conversation = c.id
    ) posts
), details = (
    SELECT json_build_array(
        intact_from, cut, rewrites,
        nullif(count(*) > (
            SELECT coalesce(sum((span ->> 1)::bigint - (span ->> 0)::bigint + 1), 0)
            FROM json_array_elements(remembered::json) span
        ), false),
        CASE WHEN bool_or(rewrites > 0 OR systems IS NULL OR alias IS NOT NULL) THEN json_build_array(
            ARRAY[[0, next_position - 1]], remembered::json,
            coalesce(array_agg(position ORDER BY position) FILTER (WHERE NOT said), '{}')
        ) ELSE '[[],[],[]]' END
    ) FROM actors_messages WHERE conversation = c.id
);
INSERT INTO actors_owner_counts SELECT owner, count(*) FROM actors_conversations c
WHERE NOT EXISTS (SELECT FROM actors_erasures WHERE owner = c.owner AND through >= serial)
GROUP BY owner ON CONFLICT DO NOTHING;

INSERT INTO actors_records (scope, kind, key, seq, due_at, expires_at, body)
SELECT conversation, 'post', '', number, stamp, NULL::bigint, body FROM actors_posts
UNION ALL SELECT conversation, 'post key', key, 0, NULL, NULL, '' FROM actors_post_keys
UNION ALL SELECT conversation, 'attempts', attempts::text, tried, 0, NULL, ''
FROM actors_inboxes WHERE tried > 0
UNION ALL SELECT conversation, 'pause', '', 0, NULL, not_before, ''
FROM actors_inboxes WHERE tried > 0
UNION ALL SELECT id, 'turn key', unnest(string_to_array(keys, ' ')), 0, NULL, NULL, ''
FROM actors_conversations ON CONFLICT DO NOTHING;

INSERT INTO actors_keys
SELECT DISTINCT substr(value, 1, CASE substr(value, 1, 1) WHEN '\x02' THEN 5 WHEN '\x01' THEN 1 ELSE 0 END)
FROM (
    SELECT metadata FROM actors_conversations UNION ALL SELECT summary FROM actors_conversations
    UNION ALL SELECT body FROM actors_messages UNION ALL SELECT metadata FROM actors_messages
    UNION ALL SELECT body FROM actors_posts
) sealable (value) WHERE value <> '';

ALTER TABLE actors_conversations DROP intact_from, DROP cut, DROP rewrites, DROP keys;
DROP TABLE actors_posts, actors_post_keys, actors_inboxes;

-- Whoever could use the old tables can use the new. Records hold text, so that takes the right to
-- read messages, and row-level security guards them if it guards those.
DO $$
DECLARE
    given record;
    routine regprocedure;
BEGIN
    IF (SELECT relrowsecurity FROM pg_class WHERE oid = 'actors_messages'::regclass) THEN
        ALTER TABLE actors_records ENABLE ROW LEVEL SECURITY;
    END IF;
    FOR given IN
        SELECT privilege_type, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS role
        FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
        WHERE oid = 'actors_conversations'::regclass
        AND has_table_privilege(grantee, 'actors_messages', 'SELECT')
    LOOP
        EXECUTE format(
            'GRANT %s ON actors_keys, actors_records, actors_workers, actors_notices,
                actors_outlines, actors_owner_counts, actors_erasures,
                actors_watchers, actors_watches, actors_announcements TO %s',
            given.privilege_type, given.role
        );
        -- A role that only reads must gain nothing more.
        CONTINUE WHEN given.privilege_type <> 'UPDATE';
        EXECUTE format('GRANT UPDATE (body, metadata) ON actors_messages TO %s', given.role);
        FOR routine IN
            SELECT oid FROM pg_proc
            WHERE starts_with(proname, 'actors_') AND xmin = pg_current_xact_id()::xid
        LOOP
            EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', routine, given.role);
        END LOOP;
    END LOOP;
END $$;
