"""What the shared code asks of a database. Owners are UTF-8 bytes, so that NUL survives."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from actors._errors import StoreError
from actors.stores._durable.rows import MessageRow, Step
from actors.stores._protocol import Caps, Purged

FORMAT = 1
RETRY = object()  # the result of a step whose row another process got to first


class Unreachable(StoreError):
    """Nothing was written, the cause is no one conversation's, and it may pass."""


def check_format(found: int) -> None:
    if found > FORMAT:
        raise StoreError(
            f"the database has format {found}, which is newer than this release's format "
            f"{FORMAT}; upgrade conversation-actors"
        )


class New(NamedTuple):
    id: str
    owner: bytes
    now: int
    deadline: int
    expires: int
    metadata: bytes
    caps: Caps


class Wanted(NamedTuple):
    """A conversation to read, and how much of it the reader has already."""

    id: str
    owner: bytes
    version: int
    next_position: int


class Stored(NamedTuple):
    deadline: int
    expires: int
    version: int
    next_position: int
    remembered: str
    keys: str
    metadata: bytes | None  # None if the reader has this version
    messages: Sequence[MessageRow]  # those that the reader lacks


class Listed(NamedTuple):
    id: str
    created: int
    updated: int
    expires: int
    metadata: bytes
    recency: int


class Database(Protocol):
    """Each call is atomic. It raises only `StoreError`, which never quotes the driver's text."""

    async def open(self) -> None: ...

    def hurry(self) -> None:
        """Stop waiting for locks: the store is closing."""

    async def close(self) -> None: ...

    async def exchange(self, steps: list[Step]) -> list[object]:
        """Load, `decide`, save."""

    async def create(self, news: list[New]) -> Sequence[object]:
        """None for each that was created, else its `CapacityReached`."""

    async def read(self, wanted: list[Wanted]) -> Sequence[Stored | None]: ...

    async def delete(self, owner: bytes, id: str, now: int) -> bool: ...

    async def delete_all(self, owner: bytes, now: int) -> list[str]: ...

    async def purge(self, now: int) -> Purged: ...

    async def conversations(
        self, owner: bytes, before: int, limit: int, now: int
    ) -> list[Listed]: ...

    async def transcript(
        self, owner: bytes, id: str, start: int, limit: int, now: int
    ) -> Sequence[MessageRow] | None: ...
