"""The store's own rules about encryption keys, so that no careless worker or script can break them.

The table `actors_keys` has the header of each key that data may be under, and an empty header if
some may be plain. Every write adds its own header in the same transaction, and the database refuses
a plain write once there is any other. So a worker with no key is stopped even if it is running.

A header can outlast its data, as when the last conversation under an old key expires. So a worker
that lacks a listed key looks for a value under it, and is refused only if there is one.
"""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import anyio

from actors._errors import EncryptionKeyMissing, StoreError
from actors.stores._durable.admin import Admin, Cell
from actors.stores._durable.cipher import PLAIN, SEALED_BY_FORMAT_1, Cipher, header_of
from actors.stores._durable.dumps import SEALED_COLUMNS, SealedColumn
from actors.stores._protocol import Damaged, Locked, OnError, despite_locks

_LOOK_EVERY_SECONDS = 30


class Keyring:
    def __init__(self, admin: Admin, cipher: Cipher) -> None:
        self._admin, self._cipher = admin, cipher
        # The conversations that have a value which `reseal` had to skip.
        self.damaged: set[str] = set()

    async def admit_reader(self) -> set[bytes]:
        """Raise `EncryptionKeyMissing` unless every value can be read. Return the headers in
        `actors_keys` that belong to none of our keys, and that no data uses."""
        lacked = (await self._admin.about()).headers - {PLAIN, *self._cipher.headers}
        return {header for header in lacked if not await self._try_values_under(header)}

    async def admit_writer(self, sealing_seconds: float = math.inf) -> None:
        """Check as `admit_reader` does, and raise if these keys conflict with a running worker's.

        Then encrypt plain values, for at most `sealing_seconds`.
        """
        if unused := await self.admit_reader():
            await self.forget(unused)
        about = await self._admin.about()
        is_encrypted = bool(about.headers - {PLAIN})
        if not self._cipher.has_keys:
            if is_encrypted:
                raise EncryptionKeyMissing
            return
        if about.live_headers - {PLAIN, *self._cipher.headers}:
            raise EncryptionKeyMissing("running workers encrypt under a key that was not given")
        if not is_encrypted and PLAIN in about.live_headers:
            raise StoreError(
                "workers with no encryption key are using the store, and a first key would lock "
                "them out; stop them first, or run `python -m actors rekey`"
            )
        with anyio.move_on_after(sealing_seconds):
            await self._seal_what_names_no_key()

    async def keep_sealed(self, on_error: OnError) -> None:
        """Keep encrypting plain values, which a worker with no key may still write if it opened the
        store before anything was encrypted."""
        while True:
            try:
                await self._seal_what_names_no_key()
            except StoreError as error:  # the next round will try again
                on_error(error)
            await anyio.sleep(_LOOK_EVERY_SECONDS)

    async def _seal_what_names_no_key(self) -> None:
        if unnamed := (await self._admin.about()).headers & {PLAIN, SEALED_BY_FORMAT_1}:
            await self.reseal(lambda header: header in unnamed)
            await self.forget(unnamed)

    async def forget(self, headers: set[bytes]) -> None:
        """Remove these unused headers from `actors_keys`, except those of running workers."""
        for header in headers - (await self._admin.about()).live_headers:
            await self._admin.forget_header(header)

    async def reseal(
        self, is_due: Callable[[bytes], bool], on_seen: Callable[[int], object] = int
    ) -> int:
        """Encrypt with the first key each value whose header `is_due`, and return the count.

        A value is replaced only if it still holds the bytes that were read, so a worker's write is
        never undone. Its meaning stays the same, so no version moves and no cache goes stale.
        """
        header, count = self._cipher.headers[0], 0

        async def reseal_batch(column: SealedColumn, after: Cell | None) -> list[Cell]:
            nonlocal count
            cells = await self._admin.cells(column, after)
            due = [cell for cell in cells if cell.value and is_due(header_of(cell.value))]
            swaps = {cell: new for cell in due if (new := self._resealed(column, cell))}
            swapped = await self._admin.swap(column, header, swaps) if swaps else 0
            count += swapped
            if swapped < len(swaps):
                raise Locked
            return cells

        # List our header first, so that no more plain values can be written.
        await self._admin.swap(SEALED_COLUMNS[0], header, {})
        for column in SEALED_COLUMNS:
            after = None
            while cells := await despite_locks(partial(reseal_batch, column, after)):
                on_seen(sum(1 for cell in cells if cell.value))
                after = cells[-1]
        return count

    def _resealed(self, column: SealedColumn, cell: Cell) -> bytes | None:
        id, place = column.binding(cell.key)
        with suppress(Damaged, ValueError):
            text = self._cipher.open(cell.value, id, place)
            # Parse it, or ciphertext with a damaged marker would pass for plain text.
            if column.holds_json:
                json.loads(text.decode())
            return self._cipher.seal(text, id, place)
        self.damaged.add(id)
        return None

    async def _try_values_under(self, header: bytes) -> bool:
        """Return whether any value has this header. Raise if our keys cannot decrypt one.

        Format 1's header names no key, so decrypting is the only way to tell.
        """
        has_any = False
        for column in SEALED_COLUMNS:
            after = None
            while cells := await self._admin.cells(column, after, header):
                has_any, after = True, cells[-1]
                for cell in cells:
                    with suppress(Damaged):
                        self._cipher.open(cell.value, *column.binding(cell.key))
        return has_any
