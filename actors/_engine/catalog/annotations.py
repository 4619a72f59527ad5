"""`update_metadata`: read, merge, and write back unless someone else has written meanwhile.

The merge cannot be left to the database, which may hold only ciphertext.
"""

import math
import random
from collections.abc import Mapping
from functools import partial
from typing import Any

import anyio

from actors._engine.catalog.reader import position_of
from actors._engine.shared import Shared
from actors._errors import ConversationUnavailable, MessageUnavailable, StoreError
from actors._history.log import metadata
from actors._history.log.entries import message_id as id_at
from actors._leases.worker import despite_locks
from actors.stores._protocol import Subject

_PATIENCE_SECONDS = 10


class Annotations:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        # One update at a time for each conversation, or n at once would take n² attempts.
        self._locks: dict[tuple[str, str], anyio.Lock] = {}

    async def update(
        self, owner: str, id: str, changes: Mapping[str, Any], message_id: str | None
    ) -> None:
        lock = self._locks.setdefault((owner, id), anyio.Lock(fast_acquire=True))
        try:
            with anyio.move_on_after(_PATIENCE_SECONDS) as waiting:
                async with lock:
                    while not await self._try_update(owner, id, changes, message_id, waiting):
                        await anyio.sleep(random.uniform(0, 0.005))  # or workers collide in step
                    return
            raise StoreError(
                f"the metadata could not be updated within {_PATIENCE_SECONDS} seconds: "
                "the store is away, or the metadata keeps changing"
            )
        finally:
            if not lock.locked():
                self._locks.pop((owner, id), None)

    async def _try_update(
        self,
        owner: str,
        id: str,
        changes: Mapping[str, Any],
        message_id: str | None,
        waiting: anyio.CancelScope,
    ) -> bool:
        store, clock = self._shared.store, self._shared.settings.clock
        position = None if message_id is None else await position_of(store, owner, id, message_id)
        subject = Subject(id, owner.encode(), clock._wall(), position)
        found = await store.read_metadata(subject)
        if found is None:
            raise ConversationUnavailable
        if found.metadata is None:
            raise MessageUnavailable
        if position is not None and id_at(id, position, found.alias) != message_id:
            raise MessageUnavailable
        merged = (metadata.updated(found.metadata.decode(), changes) or "").encode()
        if merged == found.metadata:
            return True
        deadline, waiting.deadline = waiting.deadline, math.inf  # a write must be heard out
        if await despite_locks(partial(store.write_metadata, subject, found.version, merged)):
            return True
        waiting.deadline = deadline
        return False
