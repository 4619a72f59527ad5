"""What the durable backend asks of a database: a `Backend`'s calls, in batches and in bytes."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from actors._durations import NEVER
from actors._errors import StoreError
from actors._history.log.spans import Span
from actors.stores._protocol import (
    Deletion,
    Due,
    Erased,
    Excerpt,
    Found,
    Inbox,
    InboxRead,
    Listed,
    Listing,
    Locked,
    LogRead,
    New,
    Notice,
    Posted,
    Posting,
    Publication,
    Purged,
    Record,
    Refusal,
    ReplyRead,
    ReplyRecord,
    Schedule,
    Step,
    Subject,
)

FORMAT = 2
BULKY_BYTES = 2**20  # in one call, written or read
BATCH_BYTES = 16 * 2**20  # that one batch reads
BYTES_A_ROW = 512  # a row takes about as long as this much text
LOCKED = Locked("another transaction keeps the conversation's row locked")


def bytes_for_each(reads: int, bulky: bool) -> int:
    """How much each read of a batch may fetch, if they share the batch's allowance evenly."""
    return NEVER if bulky else min(BULKY_BYTES, BATCH_BYTES // reads)


def check_format(found: int) -> None:
    if found > FORMAT:
        raise StoreError(
            f"the database has format {found}, which is newer than this release's format "
            f"{FORMAT}; upgrade conversation-actors"
        )


def needs_migration(found: int) -> StoreError:
    """For a store that was told not to. `found` is 0 if there are no tables."""
    has = f"has format {found}" if found else "has no conversation-actors tables"
    return StoreError(
        f"the database {has}, and the store was given migrate=False; "
        "run `python -m actors migrate` on it first"
    )


class Head(NamedTuple):
    """The part of a `State` that each commit sets. To a database, most of it means nothing."""

    version: int
    next_position: int
    remembered: str  # JSON: the window's spans
    intact_from: int
    cut: bool
    keys: str
    receipts: str
    rewrites: int


class Write(NamedTuple):
    """A `Change`, encoded."""

    head: Head
    updated: int | None  # None leaves it, the expiry and the recency alone
    expiry: int
    erased: Sequence[Span]  # first
    inserted: Sequence[Record]
    reshaped: bool  # raises the generation
    cleared_at: int  # unless 0, erases the posts stamped earlier, and all replies but the holder's
    outline: str | None  # None leaves it alone, as for the metadata
    metadata: bytes | None
    metadata_version: int
    summary: bytes | None
    received: int  # erases the posts up to this number
    answers_inbox: bool  # forgets the attempts, so that an inbox with no posts is no longer due

    def versions(self) -> tuple[int, int | None]:
        return self.head.version, None if self.metadata is None else self.metadata_version


class Stored(NamedTuple):
    """What a reader lacks of a `State`. If the database still has the newest message that the
    reader knows, in the same generation, then that is only the later ones."""

    head: Head
    deadline: int
    expiry: int
    generation: int
    metadata_version: int
    metadata: bytes
    summary: bytes
    outline: str | None  # None if the reader has it, and the messages up to its newest
    messages: Sequence[Record]  # of the window, in any order
    is_bulky: bool = False  # so they have been left out


class MessageRow(NamedTuple):
    position: int
    time: int
    said: bool
    alias: str | None
    systems: str | None
    body: bytes
    metadata: bytes | None  # None if format 1 stored it, which kept the metadata in the body


class AnnotationRow(NamedTuple):
    version: int
    alias: str | None
    metadata: bytes | None
    body: bytes | None  # only of a message whose `metadata` is None


class MetadataWrite(NamedTuple):
    id: str
    owner: bytes
    now: int
    position: int | None
    version: int
    metadata: bytes


class Database(Protocol):
    """Each call is atomic. It raises only `StoreError`, which never quotes the driver's text.

    A call that gets no answer, or no lock, raises within about ten seconds. One that reads more
    than `BULKY_BYTES` of a conversation's messages, posts or events, or would take its batch past
    `BATCH_BYTES`, leaves them out, unless told that it is `bulky`.
    """

    has_one_lock: bool  # for all writers
    steps_in_a_batch: int  # it is worth sending this many at once, however quick the last batch

    async def open(self) -> None:
        """Connect, and create or migrate the tables if need be."""

    def stop_waiting(self) -> None:
        """Give up on locks sooner from now on: the store is closing."""

    async def close(self) -> None: ...

    async def ping(self) -> None:
        """Raise unless it could be written to, and write nothing."""

    async def exchange(
        self, steps: list[Step[Write]], bulky: bool = False
    ) -> Sequence[Found[Stored] | Locked | None]:
        """Of several steps that would change one row, all but the first may be `Locked`."""

    async def look(
        self, steps: list[Step[Write]], bulky: bool = False
    ) -> Sequence[Found[Stored] | Locked | None]:
        """As `exchange`, for steps that change nothing."""

    async def heartbeat(self, worker: str, lease: int) -> Sequence[Notice]: ...

    async def depart(self, worker: str) -> None: ...

    async def create(self, news: list[New[Write]]) -> Sequence[Refusal | None]: ...

    async def delete(self, deletions: list[Deletion]) -> Sequence[int | Locked]: ...

    async def erase(self, owner: bytes | None) -> Erased:
        """Raises `Locked` if there is more, and all that it tried is locked."""

    async def purge(self, now: int) -> Purged:
        """It also removes the rows of workers that have died."""

    async def conversations(self, listings: list[Listing]) -> Sequence[Sequence[Listed]]: ...

    async def read_logs(
        self, reads: list[LogRead], bulky: bool = False
    ) -> Sequence[Excerpt | None]: ...

    async def locate(self, ids_and_aliases: list[tuple[str, str]]) -> Sequence[int | None]: ...

    async def read_metadata(self, subjects: list[Subject]) -> Sequence[AnnotationRow | None]: ...

    async def write_metadata(self, writes: list[MetadataWrite]) -> Sequence[bool | Locked]: ...

    async def publish(self, publications: list[Publication]) -> None:
        """In order."""

    async def read_replies(
        self, reads: list[ReplyRead], bulky: bool = False
    ) -> Sequence[ReplyRecord | None]: ...

    async def ask_for(self, notices: list[Notice]) -> None: ...

    async def post(self, postings: list[Posting]) -> Sequence[Posted | Locked | None]:
        """In order."""

    async def read_inboxes(
        self, reads: list[InboxRead], bulky: bool = False
    ) -> Sequence[Inbox | None]: ...

    async def schedule(self, schedules: list[Schedule]) -> None: ...

    async def take_due(self, due: Due) -> Sequence[tuple[str, bytes]]: ...
