"""A batch of claims and commits. SQLite's one write lock makes load, decide and save atomic.

The whole batch goes to each statement as one JSON value. A statement for each row would give up
the GIL for each row, and then wait for a busy event loop to hand it back.
"""

import json
import time

import apsw

from actors.stores._durable.rows import Row, Step, decide

_json = json.JSONEncoder(default=bytes.hex, check_circular=False).encode

_LOAD = """
SELECT json_group_array(
    json_array(value, hex(owner), expires, version, fence, holder, until, hold, line, committed)
) FROM json_each(?) CROSS JOIN conversations AS c ON c.id = unhex(value, '-')
"""
_LEASE = """
fence = value ->> 1, holder = value ->> 2, until = value ->> 3, hold = value ->> 4,
line = value ->> 5, committed = value ->> 6
"""
_EACH = "FROM jsonb_each(?) WHERE conversations.id = unhex(value ->> 0, '-')"
_SAVE_LEASES = f"UPDATE conversations SET {_LEASE} {_EACH}"
_SAVE_COMMITS = f"""
UPDATE conversations SET {_LEASE}, version = value ->> 7, updated = value ->> 8,
    expires = value ->> 9, next_position = value ->> 10, remembered = value ->> 11,
    keys = value ->> 12, metadata = coalesce(unhex(value ->> 13), metadata),
    recency = (SELECT recency FROM counters) + key + 1
{_EACH};
UPDATE counters SET recency = recency + ?;
DELETE FROM messages WHERE rowid IN (
    SELECT messages.rowid FROM jsonb_each(?) CROSS JOIN messages
    WHERE conversation = unhex(value ->> 0, '-') AND position BETWEEN value ->> 1 AND value ->> 2
);
INSERT INTO messages
SELECT unhex(value ->> 0, '-'), value ->> 1, value ->> 2, value ->> 3, unhex(value ->> 4)
FROM jsonb_each(?)
"""


def exchange(db: apsw.Connection, steps: list[Step]) -> list[object]:
    found = json.loads(db.execute(_LOAD, [_json(list({step.id for step in steps}))]).get)
    rows = {id: Row(id, bytes.fromhex(owner), *rest) for id, owner, *rest in found}
    results = decide(steps, rows, time.time_ns())

    leases, commits, erased, inserted = [], [], [], []
    for id, row in rows.items():
        if (content := row.content) is not None:
            commits.append((id, *row.lease(), row.version, *content.columns))
            erased += [(id, *span) for span in content.erased]
            inserted += [(id, *message) for message in content.inserted]
        elif row.changed:
            leases.append((id, *row.lease()))
    if leases:
        db.execute(_SAVE_LEASES, [_json(leases)])
    if commits:
        values = _json(commits), len(commits), _json(erased), _json(inserted)
        db.execute(_SAVE_COMMITS, values)
    return results
