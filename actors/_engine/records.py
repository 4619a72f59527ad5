"""How a feature reads and changes a conversation's records, outside any commit."""

import json
from contextlib import suppress
from functools import partial
from typing import Any

from actors._errors import ConversationUnavailable
from actors._history.log.records import Record, RecordChange, Selection
from actors._leases.worker import Worker
from actors.stores import _protocol as protocol
from actors.stores._protocol import Condition, Damaged, despite_locks


class Records:
    """Every call may raise `ConversationUnavailable`. With an owner of None, the store checks
    neither the owner nor the expiry."""

    def __init__(self, worker: Worker) -> None:
        self.store, self.now = worker.store, worker.now

    async def read(
        self, owner: str | None, id: str, *selections: Selection, worker: str = ""
    ) -> protocol.RecordsFound:
        """The records come in the order of their names."""
        read = protocol.RecordRead(id, _encoded(owner), self.now(), selections, worker)
        found = await self.store.read_records(read)
        if found is None:
            raise ConversationUnavailable
        return found._replace(records=sorted(found.records))

    async def edit(
        self,
        owner: str | None,
        id: str,
        change: RecordChange,
        *conditions: Condition,
        **options: Any,
    ) -> protocol.Edited:
        """`options` are the other fields of a `RecordEdit`."""
        edit = protocol.RecordEdit(id, _encoded(owner), self.now(), change, conditions, **options)
        edited = await despite_locks(partial(self.store.edit_records, edit))
        if edited is None:
            raise ConversationUnavailable
        return edited


def json_in(record: Record) -> Any:
    with suppress(ValueError):  # the `ValueError` is not chained, since it holds the record's text
        return json.loads(record.body.decode())
    raise Damaged


def _encoded(owner: str | None) -> bytes | None:
    return None if owner is None else owner.encode()
