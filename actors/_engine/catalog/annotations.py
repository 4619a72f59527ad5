"""`update_metadata`: read, merge, and write back unless someone else has written meanwhile.

The merge cannot be left to the database, which may hold only ciphertext.
"""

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
                    waiting.deadline = float("inf")  # a write that has begun must be heard out
                    return await self._update(owner, id, changes, message_id)
            raise StoreError("too many updates of the conversation's metadata are waiting")
        finally:
            if not lock.locked():
                self._locks.pop((owner, id), None)

    async def _update(
        self, owner: str, id: str, changes: Mapping[str, Any], message_id: str | None
    ) -> None:
        store, clock = self._shared.store, self._shared.settings.clock
        position = None if message_id is None else await position_of(store, id, message_id)
        give_up_at = anyio.current_time() + _PATIENCE_SECONDS
        while anyio.current_time() < give_up_at:
            subject = Subject(id, owner.encode(), clock._wall(), position)
            found = await store.read_metadata(subject)
            if found is None:
                raise ConversationUnavailable
            if found.metadata is None:
                raise MessageUnavailable
            if position is not None and id_at(id, position, found.alias) != message_id:
                raise MessageUnavailable
            merged = (metadata.updated(found.metadata.decode(), changes) or "").encode()
            write = partial(store.write_metadata, subject, found.version, merged)
            if merged == found.metadata or await despite_locks(write):
                return
            await anyio.sleep(random.uniform(0, 0.005))  # or two workers could collide in step
        raise StoreError("the conversation's metadata keeps changing")
