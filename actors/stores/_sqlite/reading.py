"""Reads conversations' windows and stretches of their logs."""

import json
from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any

from actors.stores._protocol import Head, Known, Record, Stored, Stretch
from actors.stores._sqlite import bulk

_MESSAGE = f"""
position, time, said IS NOT NULL, alias, systems,
{bulk.blob_as_json("messages", "body")}, {bulk.blob_as_json("messages", "metadata")}
"""
# The outline is NULL for a reader that lacks only the messages after its newest.
_STATES = f"""
SELECT json_group_array(json_array(
    column1, version, next_position, remembered, intact_from, cut, keys, receipts, rewrites,
    deadline, expiry, generation, metadata_version,
    {bulk.blob_as_json("conversations", "metadata")},
    {bulk.blob_as_json("conversations", "summary")},
    CASE WHEN generation <> column3 OR NOT EXISTS (
        SELECT 1 FROM messages WHERE conversation = id AND position = column4 AND time = column5
    ) THEN coalesce((SELECT outline FROM outlines WHERE conversation = id), '') END
)) FROM {{rows}} CROSS JOIN conversations ON id = column2
"""
_SPANS = f"""
SELECT json_group_array(json_array(column1, {_MESSAGE})) FROM {{rows}} CROSS JOIN messages
ON conversation = column2 AND position BETWEEN column3 AND column4
"""
_STRETCH = f"""
SELECT json_group_array(json_array({_MESSAGE})) FROM {{{{rows}}}} CROSS JOIN messages
ON messages.rowid IN (
    SELECT rowid FROM messages WHERE conversation = column1 AND said IS NOT NULL
    AND position BETWEEN column2 AND column3 ORDER BY position {{order}} LIMIT ?
)
"""


def states(db: Connection, wanted: Sequence[tuple[str, Known]]) -> list[Stored]:
    """What each reader lacks. The conversations must exist."""
    asked = [
        (n, bulk.key(id), known.generation, known.position, known.time)
        for n, (id, known) in enumerate(wanted)
    ]
    found, spans = [], []
    messages: list[list[Record]] = [[] for _ in wanted]
    for n, *columns, metadata, summary, outline in sorted(bulk.execute(db, _STATES, asked)):
        head = Head(*columns[:8])
        head = head._replace(cut=bool(head.cut))
        found.append(
            Stored._make(
                (
                    head,
                    *columns[8:],
                    bulk.blob(db, metadata),
                    bulk.blob(db, summary),
                    outline,
                    messages[n],
                )
            )
        )
        since = wanted[n][1].position + 1 if outline is None else 0
        for low, high in json.loads(head.remembered):
            spans.append((n, asked[n][1], max(low, since), high))
    for n, *columns in bulk.execute(db, _SPANS, spans):
        messages[n].append(_message(db, columns))
    return found


def said_in(db: Connection, id: str, stretches: Sequence[Stretch], backwards: bool) -> list[Record]:
    # LIMIT cannot refer to a column, so the stretches too short to need one go together.
    key, found = bulk.key(id), []
    by_limit: dict[int, list[tuple[bytes, int, int]]] = {}
    for low, high, most in stretches:
        by_limit.setdefault(-1 if high - low < most else most, []).append((key, low, high))
    for most, rows in by_limit.items():
        sql = _STRETCH.format(order="DESC" if backwards else "ASC")
        found += bulk.execute(db, sql, rows, most)
    return [_message(db, columns) for columns in found]


def _message(db: Connection, columns: list[Any]) -> Record:
    *rest, body, metadata = columns
    return *rest, bulk.blob(db, body), bulk.blob(db, metadata)
