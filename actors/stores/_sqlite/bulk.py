"""Runs one statement for many rows, and gets many rows back as one value.

sqlite3 gives up the GIL for each row that it steps through, and must then wait for a busy event
loop to hand it back. So a batch goes in as one VALUES list, and comes out as one JSON array.

sqlite3 binds an int, a str or a bytearray at once. For anything else, even None or bytes, it first
searches for an adapter. Avoiding that search for the keys and the padding saves 7% of a turn.
"""

import json
from collections.abc import Sequence
from functools import cache
from itertools import chain
from sqlite3 import Connection
from typing import Any

_MOST_ROWS = 512
_MOST_HEX = 2**16
_PADDING = -1


def execute(
    db: Connection, sql: str, rows: Sequence[Sequence[object]], *after: object
) -> list[Any]:
    """Run `sql`, in which `{rows}` stands for `rows` as a table of `column1`, `column2`...

    The first column must never be -1, which marks padding. `after` fills the parameters that follow
    the table. Returns the elements of the JSON array that `sql` selects, if any.
    """
    found = []
    for start in range(0, len(rows), _MOST_ROWS):
        chunk = rows[start : start + _MOST_ROWS]
        # Padded to a power of two, so that a few compiled statements serve every size.
        count, width = 1 << (len(chunk) - 1).bit_length(), len(chunk[0])
        padding = [_PADDING] * (width * (count - len(chunk)))
        values = [*chain.from_iterable(chunk), *padding, *after]
        for (array,) in db.execute(_statement(sql, count, width), values).fetchall():
            found += json.loads(array)
    return found


@cache
def _statement(sql: str, count: int, width: int) -> str:
    values = ",".join([f"({','.join('?' * width)})"] * count)
    return sql.format(rows=f"(SELECT * FROM (VALUES {values}) WHERE column1 <> {_PADDING})")


def blob_as_json(table: str, alias: str, column: str) -> str:
    """SQL that selects a blob for `blob` to decode: as hex if small, or else as its location."""
    value, place = f"{alias}.{column}", f"json_array('{table}', '{column}', {alias}.rowid)"
    small = f"length({value}) <= {_MOST_HEX}"
    return f"CASE WHEN {small} THEN hex({value}) WHEN {value} IS NOT NULL THEN {place} END"


def blob(db: Connection, value: str | list[Any] | None) -> Any:
    if value is None:
        return None
    if isinstance(value, str):
        return bytes.fromhex(value)
    table, column, rowid = value
    with db.blobopen(table, column, rowid, readonly=True) as stored:
        return stored.read()


def key(id: str) -> bytearray:
    """A conversation's id, as the tables hold it."""
    return bytearray.fromhex(id.replace("-", ""))
