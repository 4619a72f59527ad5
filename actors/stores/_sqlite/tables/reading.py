"""Reads conversations' windows and stretches of their logs."""

import json
from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any

from actors._history.log.state import State
from actors.stores._durable.database import BYTES_A_ROW, Head, Stored, StoredExcerpt, allowance
from actors.stores._protocol import LogRead, Row
from actors.stores._sqlite import bulk
from actors.stores._sqlite.sql import AVAILABLE, rows

_SIZE = f"{BYTES_A_ROW} + length(body) + coalesce(length(m.metadata), 0)"
_MESSAGE = f"""
position, time, said IS NOT NULL, alias, systems,
{bulk.blob_as_json("actors_messages", "m", "body")},
{bulk.blob_as_json("actors_messages", "m", "metadata")}
"""
_OUTLINE = "coalesce((SELECT outline FROM actors_outlines WHERE conversation = id), '')"
# The outline is NULL for a reader that lacks only the messages after its newest.
_STATES = f"""
SELECT json_group_array(json_array(
    column1, version, next_position, remembered, details, receipts,
    deadline, idle_timeout, expiry, generation, metadata_version,
    {bulk.blob_as_json("actors_conversations", "c", "metadata")},
    {bulk.blob_as_json("actors_conversations", "c", "summary")},
    CASE WHEN generation <> column3 OR NOT EXISTS (
        SELECT 1 FROM actors_messages
        WHERE conversation = id AND position = column4 AND time = column5
    ) THEN {_OUTLINE} END
)) FROM {{rows}} CROSS JOIN actors_conversations c ON id = column2
"""
_IN_SPANS = """{rows} CROSS JOIN actors_messages m
ON conversation = column2 AND position BETWEEN column3 AND column4
"""
_SPANS = f"SELECT json_group_array(json_array(column1, {_MESSAGE})) FROM {_IN_SPANS}"
_SIZES = f"""
SELECT json_group_array(json_array(n, size))
FROM (SELECT column1 AS n, sum({_SIZE}) AS size FROM {_IN_SPANS} GROUP BY n)
"""
_LOG = f"""
SELECT generation, next_position, details, CASE WHEN generation <> :generation THEN {_OUTLINE} END
FROM actors_conversations c WHERE {AVAILABLE}
"""
_WITH_ALIAS = """
SELECT position, position, 1 FROM actors_messages WHERE conversation = :id AND alias = :alias
"""
_STRETCHES = """
SELECT json_group_array(json_array({what})) FROM {{rows}} CROSS JOIN actors_messages m
ON m.rowid IN (
    SELECT rowid FROM actors_messages WHERE conversation = column1
    AND position BETWEEN column2 AND column3 ORDER BY position {order} LIMIT ?
)
"""


class Allowance:
    """How much more one batch may read."""

    def __init__(self, large: bool = False) -> None:
        self._each, self._left = allowance(large)

    def spend(self, size: int) -> bool:
        fits = size <= min(self._each, self._left)
        self._left -= size if fits else 0
        return fits


def states(db: Connection, wanted: Sequence[tuple[str, State]]) -> list[Stored]:
    """For each reader, the parts of the state that it lacks. The conversations must exist."""
    asked = [
        (n, bulk.key(id), known.generation, *known.newest()) for n, (id, known) in enumerate(wanted)
    ]
    found, spans, count = [], [], len(Head._fields)
    messages: list[list[Row]] = [[] for _ in wanted]
    for n, *columns, metadata, summary, outline in sorted(bulk.execute(db, _STATES, asked)):
        head, blobs = Head(*columns[:count]), (bulk.blob(db, metadata), bulk.blob(db, summary))
        found.append(Stored._make((head, *columns[count:], *blobs, outline, messages[n])))
        _, key, _, newest, _ = asked[n]
        since = newest + 1 if outline is None else 0
        for low, high in json.loads(head.remembered):
            spans.append((n, key, max(low, since), high))

    allowance = Allowance()
    for n, size in bulk.execute(db, _SIZES, spans):
        if not allowance.spend(size):
            found[n] = found[n]._replace(messages=None)
    spans = [span for span in spans if found[span[0]].messages is not None]
    for n, *columns in bulk.execute(db, _SPANS, spans):
        messages[n].append(_message(db, columns))
    return found


def excerpts(db: Connection, reads: list[LogRead], large: bool) -> list[StoredExcerpt | None]:
    allowance, found = Allowance(large), list[StoredExcerpt | None]()
    for read in reads:
        found.append(None)
        if read.alias is not None:
            read = read._replace(stretches=rows(db, _WITH_ALIAS, **read._asdict()))
        for columns in rows(db, _LOG, **read._asdict()):
            sizes = _select(db, read, f"position, {_SIZE}")
            fits = allowance.spend(sum(size for _, size in sizes))
            messages = [_message(db, row) for row in _select(db, read, _MESSAGE)] if fits else []
            found[-1] = StoredExcerpt._make((*columns, messages, () if fits else sizes))
    return found


def _select(db: Connection, read: LogRead, what: str) -> list[Any]:
    """Selects `what` for each message that the read asks for."""
    # LIMIT cannot refer to a column, so the stretches too short to need one go together.
    key, found = bulk.key(read.id), []
    by_limit: dict[int, list[tuple[bytearray, int, int]]] = {}
    for low, high, most in read.stretches:
        by_limit.setdefault(-1 if high - low < most else most, []).append((key, low, high))
    sql = _STRETCHES.format(what=what, order="DESC" if read.backwards else "ASC")
    for most, stretches in by_limit.items():
        found += bulk.execute(db, sql, stretches, most)
    return found


def _message(db: Connection, columns: list[Any]) -> Row:
    *rest, body, metadata = columns
    return *rest, bulk.blob(db, body), bulk.blob(db, metadata)
