"""The encryption keys, which come from the environment because arguments show in `ps`."""

import os

from actors._cli.report import Failure
from actors._errors import StoreError
from actors.stores._durable.admin import SEALED_COLUMNS, Admin, Cell, SealedColumn
from actors.stores._durable.cipher import _SEALED, _SEALED_BY_FORMAT_1, Cipher
from actors.stores._protocol import Damaged

VARIABLE = "ACTORS_ENCRYPTION_KEYS"


class Keys:
    def __init__(self) -> None:
        keys = [key.strip() for key in os.environ.get(VARIABLE, "").split(",") if key.strip()]
        self.given = bool(keys)
        try:
            self.cipher = Cipher(keys or None)
        except ValueError:
            raise Failure(
                f"{VARIABLE} must hold keys of 32 bytes each, in base64, separated by commas"
            ) from None

    def do_not_fit(self, id: str) -> Failure:
        if self.given:
            return Failure(f"no key in {VARIABLE} opens conversation {id}")
        return Failure(f"the store is encrypted; put its keys in {VARIABLE}")

    def is_under_the_first(self, value: bytes) -> bool:
        return value.startswith(self.cipher._headers[0])

    def open(self, column: SealedColumn, cell: Cell) -> bytes | None:
        """None if it is damaged. Raises `Failure` if its key is missing."""
        try:
            return self.cipher.open(cell.value, cell.id, column.place_of(cell))
        except Damaged:
            return None
        except StoreError:
            raise self.do_not_fit(cell.id) from None

    async def check(self, admin: Admin, *, thoroughly: bool) -> None:
        """Try them on one encrypted value, before writing what the workers could not read.

        To be thorough, it reads all of a store that has none. Otherwise it takes a sample.
        """
        for column in SEALED_COLUMNS:
            cells = await admin.cells(column, None)
            while cells:
                for cell in cells:
                    if is_sealed(cell.value) and self.open(column, cell) is not None:
                        return
                cells = await admin.cells(column, cells[-1].key) if thoroughly else ()


def is_sealed(value: bytes) -> bool:
    return value.startswith((_SEALED, _SEALED_BY_FORMAT_1))
