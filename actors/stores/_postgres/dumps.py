"""Reads and writes whole conversations for the command line, inside the caller's transaction."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from actors.stores._durable import admin
from actors.stores._durable.admin import BATCH_BYTES, ROW_BYTES, Dump, Glance, Outcome, Revision
from actors.stores._postgres.connections import Connection

# For a row of actors_conversations called `c`. The subquery reads the clock once, not for each row.
VISIBLE = """(
    actors_in_time((SELECT actors_clock()), c.expiry, c.deadline, c.holder)
    AND NOT actors_awaits_erasure(c.owner, c.serial)
)"""

_GLANCE = f"""
SELECT id::text, owner, recency, receipts, {VISIBLE}, actors_alive(holder),
    {", ".join(Revision._fields)}
FROM actors_conversations c WHERE id = ANY ($1)
"""
# `length` does not fetch a large value.
_SIZE = f"""
{ROW_BYTES} + length(c.metadata) + length(summary) + (
    SELECT coalesce(sum({ROW_BYTES} + length(body) + coalesce(length(m.metadata), 0)), 0)
    FROM actors_messages m WHERE conversation = c.id
) + (
    SELECT coalesce(sum({ROW_BYTES} + length(body)), 0) FROM actors_records WHERE scope = c.id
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
SELECT id::text, {admin.DUMPED} FROM actors_conversations c WHERE id = ANY ($1) AND {VISIBLE}
"""
_MESSAGES = """
SELECT conversation::text, position, time, said, alias, systems, body, metadata
FROM actors_messages m WHERE conversation = ANY ($1) ORDER BY m.conversation, position
"""
_RECORDS = """
SELECT scope::text, kind, key, seq, body, due_at FROM actors_records r
WHERE scope = ANY ($1) AND expires_at IS NULL ORDER BY r.scope, kind, key, seq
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
    messages = await _by_conversation(connection, _MESSAGES, ids)
    records = await _by_conversation(connection, _RECORDS, ids)
    found = {
        id: admin.dump_of(id, tuple(columns), messages[id], records[id])
        for id, *columns in await connection.fetch(_CONVERSATIONS, (ids,))
    }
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
    await connection.fetch(_FREE_NAMES, ([d.owner for d in fresh], [d.name for d in fresh]))
    values = admin.headers_in(fresh), fresh
    refusals = await connection.fetch("SELECT * FROM actors_create($1, $2)", values)
    for dump, (refusal,) in zip(fresh, refusals, strict=True):
        outcomes[dump.id] = "name taken" if refusal else "stored"
    return outcomes
