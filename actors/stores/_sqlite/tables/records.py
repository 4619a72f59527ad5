"""Records. As for steps, each statement serves a whole batch."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

from actors._durations import NEVER
from actors._history.log.records import NEXT, RecordChange, Selection
from actors.stores._durable.database import StoredRecords
from actors.stores._protocol import Due, DueSearch, Edited, RecordEdit, RecordRead, Row
from actors.stores._sqlite import bulk
from actors.stores._sqlite.sql import ALIVE, AWAITS_ERASURE, id_of, rows
from actors.stores._sqlite.tables import watches
from actors.stores._sqlite.tables.batch import Batch
from actors.stores._sqlite.tables.reading import Allowance
from actors.stores._steps import lease_id_of

# Each row of the batch is a number, and then a `Wanted`. No key sorts after char(127).
# With `seq` in the pair, the index goes straight to the first record that is wanted of one key.
_SELECTED = f"""
{{rows}} CROSS JOIN actors_records r ON scope = column2 AND kind = column3
AND (key, seq) BETWEEN (coalesce(column4, ''), column5) AND (coalesce(column4, char(127)), column6)
AND seq BETWEEN column5 AND column6 AND coalesce(expires_at, {NEVER}) > column7
"""
_MEASURE = f"""
SELECT json_group_array(json_array(n, count, size)) FROM (
    SELECT column1 AS n, count(*) AS count, sum(length(body)) AS size FROM {_SELECTED} GROUP BY n
)
"""
_READ = f"""
SELECT json_group_array(json_array(
    column1, kind, key, seq, {bulk.blob_as_json("actors_records", "r", "body")}, due_at, expires_at
)) FROM {_SELECTED}
"""
_ERASE_THE_REST = """
DELETE FROM actors_records WHERE scope = ? AND rowid NOT IN (SELECT value FROM json_each(?))
"""
_TAKE_NUMBERS = """
UPDATE actors_conversations SET numbered = numbered + 1 FROM {rows} WHERE id = column1
"""
_PUT = f"""
REPLACE INTO actors_records (scope, kind, key, seq, body, due_at, expires_at)
SELECT column1, column2, column3, iif(column4 = {NEXT}, numbered, column4),
    column5, column6, column7 FROM {{rows}} CROSS JOIN actors_conversations ON id = column1
"""
_PUT_OFF_EXPIRY = """
UPDATE actors_conversations
SET expiry = max(expiry, column2 + min(deadline - column2, coalesce(column3, idle_timeout))),
    idle_timeout = coalesce(column3, idle_timeout),
    generation = generation + ((column3 <> idle_timeout) IS TRUE)
FROM {rows} WHERE id = column1
"""
_UNEXPIRED = f"coalesce(expires_at, {NEVER}) > :now"
_DUE = f"""
SELECT id, owner, due_at, (
    SELECT max(+due_at) FROM actors_records WHERE scope = r.scope AND kind = r.kind AND {_UNEXPIRED}
) FROM actors_records r INDEXED BY actors_due CROSS JOIN actors_conversations c ON id = scope
WHERE due_at <= :before AND kind IN (SELECT value FROM json_each(:kinds)) AND {_UNEXPIRED}
AND NOT EXISTS (
    SELECT 1 FROM actors_records WHERE scope = r.scope AND kind = :unless AND {_UNEXPIRED}
) AND :now < expiry AND NOT {ALIVE} AND NOT {AWAITS_ERASURE} ORDER BY due_at LIMIT :limit
"""


class Wanted(NamedTuple):
    scope: bytearray
    selection: Selection
    now: int = -1  # leave out what has expired by then


def measure(db: Connection, wanted: Sequence[Wanted]) -> list[tuple[int, int]]:
    """For each of `wanted`, the count of its records and the size of their bodies."""
    found = [(0, 0)] * len(wanted)
    for n, count, size in _for_each(db, _MEASURE, wanted):
        found[n] = count, size
    return found


def read(db: Connection, reads: list[RecordRead], large: bool) -> list[StoredRecords | None]:
    batch, allowance = Batch(db, [read.id for read in reads]), Allowance(large)
    found = {n: row for n, r in enumerate(reads) if (row := batch.available(r.id, r.owner, r.now))}
    wanted = [(n, found[n].key, *s, reads[n].now) for n in found for s in reads[n].selections]
    sizes = Counter[int]()  # of the reads that select any record
    for n, _, size in bulk.execute(db, _MEASURE, wanted):
        sizes[n] += size
    records = {n: list[Row]() for n in found if allowance.spend(sizes[n])}
    wanted = [each for each in wanted if each[0] in records and each[0] in sizes]
    for n, kind, key, seq, body, *times in bulk.execute(db, _READ, wanted):
        records[n].append((kind, key, seq, bulk.blob(db, body), *times))
    answers = {
        n: StoredRecords(row.holder, batch.is_alive(reads[n].worker), records.get(n))
        for n, row in found.items()
    }
    return [answers.get(n) for n in range(len(reads))]


def edit(db: Connection, edits: list[RecordEdit]) -> list[Edited | None]:
    """Apply edits in rounds of one for each conversation, so that each sees those before it."""
    counts, rounds = Counter[str](), defaultdict[int, dict[int, RecordEdit]](dict)
    for index, each in enumerate(edits):
        counts[each.id] += 1
        rounds[counts[each.id]][index] = each
    batch, results = Batch(db, counts), dict[int, Edited]()
    for round in rounds.values():
        results |= _edit_round(db, batch, round)
    return [results.get(index) for index in range(len(edits))]


def _edit_round(db: Connection, batch: Batch, edits: dict[int, RecordEdit]) -> dict[int, Edited]:
    found = [
        (index, edit, row)
        for index, edit in edits.items()
        if (row := batch.available(edit.id, edit.owner, edit.now))
        and edit.lease_id in (None, lease_id_of(row.holder))
    ]
    wanted = [Wanted(row.key, c.selection, e.now) for _, e, row in found for c in e.conditions]
    measures = iter(measure(db, wanted))
    results, changes, active, news = {}, [], [], []
    for index, edit, row in found:
        holds = [condition.holds(*next(measures)) for condition in edit.conditions]
        if all(holds):
            changes.append((row.key, edit.change))
            row.numbered += edit.change.takes_a_number()
            active += [(row.key, edit.now, edit.idle_timeout)] if edit.is_activity else []
            news += [row.key] if row.is_watched and (edit.is_activity or edit.is_news) else []
        results[index] = Edited(None if all(holds) else holds.index(False), row.numbered)
    apply(db, changes)
    bulk.execute(db, _PUT_OFF_EXPIRY, active)
    watches.announce(db, news)
    return results


def apply(db: Connection, changes: Sequence[tuple[bytearray, RecordChange]]) -> None:
    """Apply changes to records. Each change must be to a different conversation."""
    if not changes:
        return
    for scope, change in changes:
        if change.erase_all_but is not None:
            spared = [Wanted(scope, selection) for selection in change.erase_all_but]
            rowids = _for_each(db, f"SELECT json_group_array(r.rowid) FROM {_SELECTED}", spared)
            db.execute(_ERASE_THE_REST, (scope, json.dumps(rowids)))
    erased = [Wanted(scope, selection) for scope, change in changes for selection in change.erase]
    sql = f"DELETE FROM actors_records WHERE rowid IN (SELECT r.rowid FROM {_SELECTED})"
    _for_each(db, sql, erased)
    bulk.execute(db, _TAKE_NUMBERS, [(scope,) for scope, c in changes if c.takes_a_number()])
    bulk.execute(db, _PUT, [(scope, *record) for scope, change in changes for record in change.put])


def find_due(db: Connection, search: DueSearch) -> list[Due]:
    values = search._asdict() | {"kinds": json.dumps(search.kinds)}
    return [Due(id_of(key), *rest) for key, *rest in rows(db, _DUE, **values)]


def _for_each(db: Connection, sql: str, wanted: Sequence[Wanted]) -> list[Any]:
    numbered = [(n, scope, *selection, now) for n, (scope, selection, now) in enumerate(wanted)]
    return bulk.execute(db, sql, numbered)
