"""Reads conversations' windows and stretches of their logs."""

import json
from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any

from actors._history.log.state import State
from actors.stores._durable.database import BATCH_BYTES, BULKY_BYTES, BYTES_A_ROW, Head, Stored
from actors.stores._protocol import Excerpt, LogRead, Record
from actors.stores._sqlite import bulk
from actors.stores._sqlite.sql import AVAILABLE, rows

_SIZE = f"{BYTES_A_ROW} + length(body) + coalesce(length(messages.metadata), 0)"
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
_IN_SPANS = """
{rows} CROSS JOIN messages ON conversation = column2 AND position BETWEEN column3 AND column4
"""
_SPANS = f"SELECT json_group_array(json_array(column1, {_MESSAGE})) FROM {_IN_SPANS}"
_SIZES = f"""
SELECT json_group_array(json_array(n, size))
FROM (SELECT column1 AS n, sum({_SIZE}) AS size FROM {_IN_SPANS} GROUP BY n)
"""
_LOG = f"""
SELECT generation, next_position, CASE WHEN generation <> :generation THEN
    coalesce((SELECT outline FROM outlines WHERE conversation = id), '')
END FROM conversations WHERE {AVAILABLE}
"""
_STRETCHES = """
SELECT json_group_array({what}) FROM {{rows}} CROSS JOIN messages ON messages.rowid IN (
    SELECT rowid FROM messages WHERE conversation = column1 AND said IS NOT NULL
    AND position BETWEEN column2 AND column3 ORDER BY position {order} LIMIT ?
)
"""


class _Allowance:
    """How much more one batch may read."""

    def __init__(self) -> None:
        self._left = BATCH_BYTES

    def spend(self, size: int) -> bool:
        fits = size <= min(BULKY_BYTES, self._left)
        self._left -= size if fits else 0
        return fits


def states(db: Connection, wanted: Sequence[tuple[str, State]], bulky: bool) -> list[Stored]:
    """What each reader lacks. The conversations must exist."""
    asked = [
        (n, bulk.key(id), known.generation, *known.newest()) for n, (id, known) in enumerate(wanted)
    ]
    found, spans = [], []
    messages: list[list[Record]] = [[] for _ in wanted]
    for n, *columns, metadata, summary, outline in sorted(bulk.execute(db, _STATES, asked)):
        head = Head(*columns[:8])
        head = head._replace(cut=bool(head.cut))
        blobs = bulk.blob(db, metadata), bulk.blob(db, summary)
        found.append(Stored._make((head, *columns[8:], *blobs, outline, messages[n], False)))
        _, key, _, newest, _ = asked[n]
        since = newest + 1 if outline is None else 0
        for low, high in json.loads(head.remembered):
            spans.append((n, key, max(low, since), high))

    allowance = _Allowance()
    for n, size in [] if bulky else bulk.execute(db, _SIZES, spans):
        if not allowance.spend(size):
            found[n] = found[n]._replace(is_bulky=True)
    for n, *columns in bulk.execute(db, _SPANS, [s for s in spans if not found[s[0]].is_bulky]):
        messages[n].append(_message(db, columns))
    return found


def excerpts(db: Connection, reads: list[LogRead], bulky: bool) -> list[Excerpt | None]:
    allowance, found = _Allowance(), list[Excerpt | None]()
    for read in reads:
        found.append(None)
        for generation, next_position, outline in rows(db, _LOG, **read._asdict()):
            fits = bulky or allowance.spend(sum(_said(db, read, _SIZE)))
            said = _said(db, read, f"json_array({_MESSAGE})") if fits else []
            messages = [_message(db, columns) for columns in said]
            found[-1] = Excerpt(generation, next_position, outline, messages, is_bulky=not fits)
    return found


def _said(db: Connection, read: LogRead, what: str) -> list[Any]:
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


def _message(db: Connection, columns: list[Any]) -> Record:
    *rest, body, metadata = columns
    return *rest, bulk.blob(db, body), bulk.blob(db, metadata)
