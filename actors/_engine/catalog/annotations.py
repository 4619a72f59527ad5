"""`update_metadata`: read, merge, and write back unless someone else has written meanwhile.

The merge cannot be left to the database, which may hold only ciphertext.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import anyio

from actors._engine.catalog.reader import Reader
from actors._errors import ConversationUnavailable, StoreError
from actors._history.log import metadata
from actors._history.log.entries import METADATA, POSITION
from actors._leases.worker import Worker
from actors._retry import Attempts
from actors.stores._protocol import Damaged, Listing, MetadataWrite, despite_locks

_PATIENCE_SECONDS = 10


class Annotations:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        # Updates to one conversation take turns. Otherwise n of them would conflict, and need n²
        # attempts.
        self._locks: dict[tuple[str, str], anyio.Lock] = {}

    async def update(
        self, owner: str, id: str, changes: Mapping[str, Any], message_id: str | None
    ) -> None:
        lock = self._locks.setdefault((owner, id), anyio.Lock(fast_acquire=True))
        try:
            with anyio.move_on_after(_PATIENCE_SECONDS) as waiting:
                async with lock:
                    async for _ in Attempts(longest_pause=0.005):
                        current = await self._read(owner, id, message_id)
                        merged = metadata.updated(current.metadata.decode(), changes) or ""
                        write = current._replace(metadata=merged.encode())
                        if write == current:
                            return
                        # Wait for the result even past the deadline, because it may have committed.
                        deadline, waiting.deadline = waiting.deadline, math.inf
                        if await despite_locks(partial(self._worker.store.write_metadata, write)):
                            return
                        waiting.deadline = deadline
            raise StoreError(
                f"the metadata could not be updated within {_PATIENCE_SECONDS} seconds: "
                "the store is away, or the metadata keeps changing"
            )
        finally:
            if not lock.locked():
                self._locks.pop((owner, id), None)

    async def _read(self, owner: str, id: str, message_id: str | None) -> MetadataWrite:
        """Read the metadata, and return it as a write that would change nothing."""
        whose, now = owner.encode(), self._worker.now()
        if message_id is None:
            for row in await self._worker.store.conversations(Listing(whose, now, id=id)):
                if row.metadata is None:
                    raise Damaged
                return MetadataWrite(id, whose, now, None, row.metadata_version, row.metadata)
            raise ConversationUnavailable
        reader = Reader(self._worker, owner, id)
        entry = await reader.find(message_id)
        text = (entry[METADATA] or "").encode()
        return MetadataWrite(id, whose, now, entry[POSITION], reader.shape.generation, text)
