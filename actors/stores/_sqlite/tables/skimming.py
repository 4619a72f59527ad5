"""Skims logs. A conversation's bodies come back as one value, for the reason in `bulk.py`."""

import json
from sqlite3 import Connection

from actors.stores._durable.database import StoredSkim
from actors.stores._protocol import Skim
from actors.stores._sqlite import bulk
from actors.stores._sqlite.sql import AVAILABLE, rows

_SMALL = 2**14  # bytes. Such bodies are fetched along with the sizes, before it is known what fits.
_NEWEST = """
FROM actors_messages WHERE conversation = :id AND position <= :high AND said IS NOT NULL
ORDER BY position DESC LIMIT :most
"""
_SKIM = f"""
SELECT json_array(json_group_array(position), json_group_array(alias), json_group_array(size)),
    coalesce(CAST(group_concat(small, '') AS BLOB), x'')
FROM (
    SELECT position, alias, length(body) AS size, iif(length(body) <= {_SMALL}, body, '') AS small
    {_NEWEST}
) WHERE EXISTS (SELECT 1 FROM actors_conversations c WHERE {AVAILABLE})
"""
_ROWID = "SELECT rowid FROM actors_messages WHERE conversation = :id AND position = :position"


def skim_logs(db: Connection, skim: Skim) -> list[StoredSkim]:
    return [_skim_log(db, skim, *each) for each in zip(skim.ids, skim.highs, strict=True)]


def _skim_log(db: Connection, skim: Skim, id: str, high: int) -> StoredSkim:
    [(columns, small)] = rows(
        db, _SKIM, id, high=high, most=skim.most, owner=skim.owner, now=skim.now
    )
    positions, aliases, sizes = json.loads(columns)
    del sizes[skim.fitting(sizes) :]
    bodies, start = [], 0
    for position, size in zip(positions, sizes, strict=False):
        if size <= _SMALL:
            bodies.append(small[start : start + size])
            start += size
        else:
            [(rowid,)] = rows(db, _ROWID, id, position=position)
            bodies.append(bulk.blob(db, ["actors_messages", "body", rowid]))
    return StoredSkim(positions, aliases, bodies)
