"""Reads and writes whole conversations for the command line, inside the caller's transaction."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from actors.stores._durable.admin import (
    BATCH_BYTES,
    ROW_BYTES,
    Attempts,
    Dump,
    Glance,
    Outcome,
    Revision,
)
from actors.stores._durable.database import Head
from actors.stores._postgres.connections import Connection

# For a row of actors_conversations called `c`. The subquery reads the clock once, not for each row.
VISIBLE = """(
    actors_in_time((SELECT actors_clock()), c.expiry, c.deadline, c.holder)
    AND NOT actors_awaits_erasure(c.owner, c.serial)
)"""

_GLANCE = f"""
SELECT id::text, owner, recency, receipts, {VISIBLE}, actors_alive(holder),
    version, generation, metadata_version, updated, expiry, p.count, coalesce(p.newest, 0)
FROM actors_conversations c, LATERAL (
    SELECT count(*), max(stamp) AS newest FROM actors_posts WHERE conversation = c.id
) p WHERE id = ANY ($1)
"""
# `length` does not fetch a large value.
_SIZE = f"""
{ROW_BYTES} + length(c.metadata) + length(summary) + (
    SELECT coalesce(sum({ROW_BYTES} + length(body) + coalesce(length(m.metadata), 0)), 0)
    FROM actors_messages m WHERE conversation = c.id
) + (
    SELECT coalesce(sum({ROW_BYTES} + length(body)), 0) FROM actors_posts WHERE conversation = c.id
)
"""
_HOW_MANY_FIT = f"""
WITH RECURSIVE taken (count, size) AS (
    VALUES (0, 0::bigint)
    UNION ALL
    SELECT count + 1, size + coalesce(
        (SELECT {_SIZE} FROM actors_conversations c WHERE id = ($1::uuid[])[count + 1]), 0
    ) FROM taken WHERE size < {BATCH_BYTES} AND count < cardinality($1)
) SELECT max(count) FROM taken
"""
_CONVERSATIONS = f"""
SELECT id::text, owner, name, created, updated, deadline, expiry, generation, metadata_version,
    metadata, summary, (SELECT outline FROM actors_outlines WHERE conversation = id),
    (version, next_position, remembered, intact_from, cut, keys, receipts, rewrites)
FROM actors_conversations c WHERE id = ANY ($1) AND {VISIBLE}
"""
_MESSAGES = """
SELECT conversation::text, position, time, said, alias, systems, body, metadata
FROM actors_messages m WHERE conversation = ANY ($1) ORDER BY m.conversation, position
"""
_POSTS = """
SELECT conversation::text, stamp, body FROM actors_posts p
WHERE conversation = ANY ($1) ORDER BY p.conversation, number
"""
_POST_KEYS = """
SELECT conversation::text, key, stamp FROM actors_post_keys
WHERE conversation = ANY ($1) ORDER BY key COLLATE "C"
"""
_ATTEMPTS = """
SELECT conversation::text, oldest, newest, attempts, not_before,
    (SELECT count(*) FROM actors_posts p WHERE p.conversation = i.conversation AND number <= tried)
FROM actors_inboxes i WHERE conversation = ANY ($1) AND tried <> 0
"""
# A row that is locked is being changed, so it is passed over as one that has been.
_LOCK = "SELECT id::text FROM actors_conversations WHERE id = ANY ($1) FOR UPDATE SKIP LOCKED"
_FREE_NAMES = f"""
SELECT actors_remove_unlocked(ARRAY(
    SELECT id FROM unnest($1::bytea[], $2::bytea[]) wanted (owner, name), LATERAL (
        SELECT id FROM actors_conversations c
        WHERE c.owner = wanted.owner AND c.name = wanted.name AND NOT {VISIBLE} LIMIT 1
    ) namesake
))
"""
_SET_GENERATIONS = """
UPDATE actors_conversations SET generation = ($2::bigint[])[array_position($1, id)]
WHERE id = ANY ($1::uuid[])
"""
_ADD_POST_KEYS = """
INSERT INTO actors_post_keys (conversation, key, stamp)
SELECT * FROM unnest($1::uuid[], $2::text[], $3::bigint[])
"""
# 1 is below every real post's number, and stands for a tried post that has left.
_SET_ATTEMPTS = """
INSERT INTO actors_inboxes (conversation, oldest, newest, attempts, not_before, tried)
SELECT $1, $2, $3, $4, $5, coalesce(max(number), 1)
FROM (SELECT number FROM actors_posts WHERE conversation = $1 ORDER BY number LIMIT $6) tried
ON CONFLICT (conversation) DO UPDATE
SET attempts = excluded.attempts, not_before = excluded.not_before, tried = excluded.tried
"""


async def glance(connection: Connection, ids: Sequence[str]) -> dict[str, Glance]:
    found = await connection.fetch(_GLANCE, (ids,))
    return {
        id: Glance(id, owner, recency, receipts, available, held, Revision(*revision))
        for id, owner, recency, receipts, available, held, *revision in found
    }


async def read(connection: Connection, ids: Sequence[str]) -> list[Dump | None]:
    """The transaction must see one moment throughout."""
    [(count,)] = await connection.fetch(_HOW_MANY_FIT, (ids,))
    ids = ids[:count]
    messages, posts, post_keys, attempts = [
        await _by_conversation(connection, sql, ids)
        for sql in (_MESSAGES, _POSTS, _POST_KEYS, _ATTEMPTS)
    ]
    found = {}
    for id, *columns, head in await connection.fetch(_CONVERSATIONS, (ids,)):
        inbox = posts[id], post_keys[id], Attempts(*attempts[id][0]) if attempts[id] else None
        found[id] = Dump._make((id, *columns, Head(*head), messages[id], *inbox))
    return [found.get(id) for id in ids]


async def _by_conversation(
    connection: Connection, sql: str, ids: Sequence[str]
) -> dict[str, list[Any]]:
    found = defaultdict(list)
    for row in await connection.fetch(sql, (ids,)):
        found[row[0]].append(row[1:])
    return found


async def remove(connection: Connection, glances: Sequence[Glance]) -> int:
    """It locks the counts first, as functions/erasure.sql requires of whatever changes them."""
    await connection.fetch("SELECT actors_lock_counts()", ())
    if not glances:
        return 0
    locked = await connection.fetch(_LOCK, ([seen.id for seen in glances],))
    current = await glance(connection, [id for (id,) in locked])
    unchanged = [seen.id for seen in glances if current.get(seen.id) == seen]
    [(removed,)] = await connection.fetch("SELECT actors_remove_unlocked($1)", (unchanged,))
    return len(removed)


async def put(
    connection: Connection, dumps: Sequence[Dump], replacing: Sequence[Glance]
) -> dict[str, Outcome]:
    await remove(connection, replacing)
    present = await glance(connection, [dump.id for dump in dumps])
    outcomes: dict[str, Outcome] = dict.fromkeys(present, "exists")
    fresh = [dump for dump in dumps if dump.id not in present]
    await _for_all(connection, _FREE_NAMES, [(d.owner, d.name) for d in fresh if d.name])
    news = [dump.as_new() for dump in fresh]
    refusals = await connection.fetch("SELECT * FROM actors_create($1)", (news,))
    for dump, (refusal,) in zip(fresh, refusals, strict=True):
        outcomes[dump.id] = "name taken" if refusal else "stored"
    await _complete(connection, [dump for dump in fresh if outcomes[dump.id] == "stored"])
    return outcomes


async def _complete(connection: Connection, dumps: Sequence[Dump]) -> None:
    generations = [(dump.id, dump.generation) for dump in dumps if dump.generation]
    await _for_all(connection, _SET_GENERATIONS, generations)
    post_keys = [(dump.id, *key) for dump in dumps for key in dump.post_keys]
    await _for_all(connection, _ADD_POST_KEYS, post_keys)
    for dump in dumps:
        if dump.attempts is not None:
            await connection.fetch(_SET_ATTEMPTS, (dump.id, *dump.attempts))


async def _for_all(connection: Connection, sql: str, rows: Sequence[tuple[object, ...]]) -> None:
    """`sql` takes an array for each column."""
    if rows:
        await connection.fetch(sql, tuple(map(list, zip(*rows, strict=True))))
