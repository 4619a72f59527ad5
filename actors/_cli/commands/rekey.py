"""`rekey`: encrypts every value under the first key.

A value is replaced only if it still holds the bytes that were read, so a worker's write is never
undone. Its meaning stays the same, so no version moves and no cache goes stale. Each value names
its key, so a run that was killed needs no journal.

A second pass checks the first. It can find something only if a worker still writes under another
key, and then the old keys must stay.
"""

import json

import anyio

from actors._cli.keys import VARIABLE, Keys
from actors._cli.location import Location
from actors._cli.report import Failure, Progress, counted
from actors.stores._durable.admin import SEALED_COLUMNS, Admin, Cell, Key, SealedColumn, Swap

_ATTEMPTS, _PAUSE_SECONDS = 200, 0.05  # at a batch with rows that others have locked


async def rekey(store: Location) -> None:
    keys, damaged = Keys(), set[str]()
    if not keys.given:
        raise Failure(f"put the keys in {VARIABLE}, newest first")
    async with store.open() as admin:
        await keys.check(admin, thoroughly=True)
        with Progress("encrypting values") as progress:
            count = await _Pass(admin, keys, progress, damaged).run()
        with Progress("checking values") as progress:
            late = await _Pass(admin, keys, progress, damaged).run()
    print(f"encrypted {counted(count + late, 'value')} under the first key")
    if late:
        raise Failure(
            "a worker still writes under another key, or none; "
            "put this one first on every worker, and run rekey again"
        )
    if damaged:
        raise Failure(f"passed over damaged values in {counted(len(damaged), 'conversation')}")


class _Pass:
    def __init__(self, admin: Admin, keys: Keys, progress: Progress, damaged: set[str]) -> None:
        self._admin, self._keys, self._progress = admin, keys, progress
        self._damaged = damaged
        self._count = 0

    async def run(self) -> int:
        """Returns how many values it replaced."""
        for column in SEALED_COLUMNS:
            last = await self._batch(column, None)
            while last is not None:
                last = await self._batch(column, last)
        return self._count

    async def _batch(self, column: SealedColumn, after: Key | None) -> Key | None:
        """Returns the key of its last row, or None at the end."""
        for _ in range(_ATTEMPTS):
            cells = await self._admin.cells(column, after)
            swaps = [swap for cell in cells if (swap := self._swap(column, cell))]
            swapped = await self._admin.swap(column, swaps) if swaps else 0
            self._count += swapped
            if swapped == len(swaps):
                self._progress.advance(sum(1 for cell in cells if cell.value))
                return cells[-1].key if cells else None
            await anyio.sleep(_PAUSE_SECONDS)
        raise Failure("another transaction keeps a row locked; run rekey again once it has ended")

    def _swap(self, column: SealedColumn, cell: Cell) -> Swap | None:
        if not cell.value or self._keys.is_under_the_first(cell.value):
            return None
        text = self._keys.open(column, cell)
        if text is not None and _is_json(text):
            sealed = self._keys.cipher.seal(text, cell.id, column.place_of(cell))
            return Swap(cell.key, cell.value, sealed)
        if cell.id not in self._damaged:
            self._damaged.add(cell.id)
            self._progress.warn(f"conversation {cell.id} is damaged")
        return None


def _is_json(text: bytes) -> bool:
    """An encrypted value whose marker is damaged would otherwise pass for a plain one."""
    try:
        json.loads(text.decode())
    except ValueError:
        return False
    return True
