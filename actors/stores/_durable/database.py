"""What the durable backend asks of a database: a `Backend`'s calls, in batches and in bytes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from actors._durations import NEVER
from actors._errors import StoreError
from actors._history.log.records import RecordChange
from actors._history.log.spans import Span
from actors.stores import _protocol as protocol
from actors.stores._durable.batch_size import BatchSize
from actors.stores._protocol import Locked, Row
from actors.stores._steps import Found, Step

if TYPE_CHECKING:
    from actors.stores._durable.admin import Admin

FORMAT = 3
MIGRATION_SECONDS = 600  # how long to wait for a migration, whichever worker runs it
LARGE_BYTES = 2**20  # a call that writes or reads more than this is large
BATCH_BYTES = 16 * 2**20  # the most that one batch reads
BYTES_A_ROW = 512  # a row takes about as long as this much text


def allowance(large: bool) -> tuple[int, int]:
    """How many bytes one read may fetch, and how many its whole batch may."""
    return (NEVER, NEVER) if large else (LARGE_BYTES, BATCH_BYTES)


def check_format(found: int) -> None:
    if found > FORMAT:
        raise StoreError(
            f"the database has format {found}, which is newer than this release's format "
            f"{FORMAT}; upgrade conversation-actors"
        )


def needs_migration(found: int) -> StoreError:
    """The error for a store with `migrate=False`. `found` is 0 if there are no tables."""
    has = f"has format {found}" if found else "has no conversation-actors tables"
    return StoreError(
        f"the database {has}, and the store was given migrate=False; "
        "run `python -m actors migrate` on it first"
    )


class Head(NamedTuple):
    """The columns that each commit sets."""

    version: int
    next_position: int
    remembered: str  # JSON: the window's spans
    details: str  # JSON
    receipts: str


class Write(NamedTuple):
    """A `Change`, encoded."""

    head: Head
    updated: int | None  # None leaves this, `idle_timeout`, `expiry` and the recency unchanged
    idle_timeout: int
    expiry: int
    metadata_version: int
    metadata: bytes | None  # None leaves the stored value unchanged, here and in the next two
    summary: bytes | None
    outline: str | None
    inserted: Sequence[Row]
    records: RecordChange | None
    erased: Sequence[Span] = ()  # erased before `inserted` is inserted
    reshaped: bool = False  # raises the generation
    recency: int | None = None  # if given, used in place of the store's next recency

    def versions(self) -> tuple[int, int | None]:
        return self.head.version, None if self.metadata is None else self.metadata_version


class Stored(NamedTuple):
    """The parts of a `State` that a reader lacks. If the database still has the newest message that
    the reader knows, in the same generation, only the later messages are included."""

    head: Head
    deadline: int
    idle_timeout: int
    expiry: int
    generation: int
    metadata_version: int
    metadata: bytes
    summary: bytes
    outline: str | None  # None if the reader has it, and the messages up to its newest
    messages: Sequence[Row] | None  # of the window, in any order. None if they are too large.


Answer = Found[Stored] | Locked | None  # to a step


class StoredExcerpt(NamedTuple):
    generation: int
    next_position: int
    details: str
    outline: str | None
    messages: Sequence[Row]
    # Each message's position and size, if they were too large to send.
    left_out: Sequence[tuple[int, int]]


class StoredSkim(NamedTuple):
    positions: Sequence[int]
    aliases: Sequence[str | None]
    bodies: Sequence[bytes]  # only of the first messages, as many as fit


class StoredRecords(NamedTuple):
    holder: str
    is_alive: bool
    records: Sequence[Row] | None  # None if they are too large


class Database(protocol.Upkeep, Protocol):
    """Each call is atomic. It raises only `StoreError`, which never quotes the driver's text.

    A call that gets no answer, or no lock, raises within about ten seconds. A read leaves out
    messages or records that pass its `allowance`. A write first notes this worker's key, as
    `keyring.py` explains.
    """

    has_one_lock: bool  # whether all writers share one lock
    steps_in_a_batch: BatchSize
    admin: "Admin"  # which shares its connections

    async def open(self) -> None:
        """Connect, and create or migrate the tables if need be."""

    def stop_waiting(self) -> None:
        """Give up on locks sooner from now on: the store is closing."""

    async def close(self) -> None: ...

    async def exchange(self, steps: list[Step[Write]], large: bool = False) -> Sequence[Answer]:
        """Of several steps that would change one row, all but the first may be `Locked`."""

    async def look(self, steps: list[Step[Write]]) -> Sequence[Answer]:
        """As `exchange`, for steps that change nothing."""

    async def notify(self, notices: list[protocol.Notice]) -> None: ...

    async def create(
        self, news: list[protocol.New[Write]]
    ) -> Sequence[protocol.Refusal | None]: ...

    async def conversations(
        self, listings: list[protocol.Listing]
    ) -> Sequence[Sequence[protocol.Listed]]: ...

    async def write_metadata(
        self, writes: list[protocol.MetadataWrite]
    ) -> Sequence[bool | Locked]: ...

    async def hand_over(
        self, handovers: list[protocol.Handover]
    ) -> Sequence[protocol.Handed | Locked]: ...

    async def delete(self, deletions: list[protocol.Deletion]) -> Sequence[int | Locked]: ...

    async def read_logs(
        self, reads: list[protocol.LogRead], large: bool = False
    ) -> Sequence[StoredExcerpt | None]: ...

    async def skim(self, skim: protocol.Skim) -> Sequence[StoredSkim]: ...

    async def read_records(
        self, reads: list[protocol.RecordRead], large: bool = False
    ) -> Sequence[StoredRecords | None]: ...

    async def edit_records(
        self, edits: list[protocol.RecordEdit]
    ) -> Sequence[protocol.Edited | Locked | None]:
        """Apply the edits in order."""
