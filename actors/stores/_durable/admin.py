"""What the command line and the keyring ask of a database: its rows as stored, whoever owns them.

Nothing here registers a worker, takes a lease or decrypts. Each call is one short transaction, so
it is safe beside running workers, and a command that is killed leaves nothing half done.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Any, Literal, NamedTuple, Protocol

from actors._history.log.records import Record, RecordChange
from actors.stores._durable.cipher import header_of
from actors.stores._durable.codec import place_of_metadata, place_of_record
from actors.stores._durable.database import Head, Write
from actors.stores._protocol import New, Row

# One read stops once it has this much. That bounds the memory, and the write that follows it.
BATCH_BYTES = 2 * 2**20
ROW_BYTES = 100  # counted for each row, so that many tiny ones fill a batch too
MOST_CELLS = 1000

Outcome = Literal["stored", "exists", "name taken"]
Key = tuple[Any, ...]
# A whole conversation at one moment, still sealed. It lacks its lease, and records that expire.
Dump = New[Write]


class About(NamedTuple):
    id: str  # the store's own, made with its tables
    time: int  # by the database's clock
    headers: set[bytes]  # of the keys that its data may be under
    live_headers: set[bytes]  # of the keys that its live workers write under


class Census(NamedTuple):
    conversations: int
    owners: int
    awaiting_erasure: int  # expired or deleted, and so not among `conversations`
    messages: int
    records: int  # of the kind that was asked for
    live_workers: int
    running_turns: int


class Revision(NamedTuple):
    """One of these moves whenever a user changes anything in a conversation."""

    version: int
    generation: int
    metadata_version: int
    updated: int
    expiry: int
    numbered: int


class Glance(NamedTuple):
    """Enough of a conversation to tell whether it has changed."""

    id: str
    owner: bytes
    recency: int
    receipts: str
    available: bool
    held: bool  # by a live worker
    revision: Revision


# What `dump_of` takes of a conversation's row. Either database can run it.
DUMPED = """
owner, name, created, deadline, numbered, generation,
version, next_position, remembered, details, receipts,
updated, idle_timeout, expiry, metadata_version, metadata, summary,
(SELECT outline FROM actors_outlines WHERE conversation = id)
"""


def dump_of(id: str, columns: Row, messages: Sequence[Row], records: Sequence[Row]) -> Dump:
    own, head, rest = columns[:6], Head(*columns[6:11]), columns[11:]
    change = RecordChange([Record(*record) for record in records])
    return New._make(
        (id, *own, Write._make((head, *rest, messages, change, (), False)), None, None)
    )


def revision_of(dump: Dump) -> Revision:
    write = dump.write
    counts = write.head.version, dump.generation, write.metadata_version
    return Revision(*counts, write.updated or 0, write.expiry, dump.numbered)


def size_of(dump: Dump) -> int:
    return sum(ROW_BYTES + len(value) for value in _values_in(dump))


def headers_in(dumps: Sequence[Dump]) -> list[bytes]:
    """With the plain one last, so that it is refused beside any other."""
    headers = {header_of(value) for dump in dumps for value in _values_in(dump) if value}
    return sorted(headers, reverse=True)


def _values_in(dump: Dump) -> Iterator[bytes]:
    write = dump.write
    yield from (write.metadata or b"", write.summary or b"")
    for *_, body, metadata in write.inserted:
        yield from (body, metadata) if metadata else (body,)
    yield from (record.body for record in (write.records.put if write.records else ()))


class Cell(NamedTuple):
    key: Key
    value: bytes  # no bytes where there is nothing to seal

    @property
    def id(self) -> str:
        """Its conversation's."""
        return str(self.key[0])


class SealedColumn(NamedTuple):
    table: str
    column: str
    key: tuple[str, ...]  # the columns that name a row. The first is the conversation's id.
    place: Callable[..., object]  # from the rest of the key, the place that a value is bound to
    holds_json: bool = True

    def place_of(self, cell: Cell) -> object:
        return self.place(*cell.key[1:])


_MESSAGE, _RECORD = ("conversation", "position"), ("scope", "kind", "key", "seq")
SEALED_COLUMNS = (
    SealedColumn("conversations", "metadata", ("id",), lambda: place_of_metadata(None)),
    SealedColumn("conversations", "summary", ("id",), lambda: "summary"),
    SealedColumn("messages", "body", _MESSAGE, str),
    SealedColumn("messages", "metadata", _MESSAGE, place_of_metadata),
    SealedColumn("records", "body", _RECORD, lambda *name: place_of_record(*name[:2]), False),
)


class Swap(NamedTuple):
    key: Key
    old: bytes
    new: bytes


class Admin(Protocol):
    """Calls raise only `StoreError`. All but `format`, `size` and `close` need today's format."""

    async def close(self) -> None: ...

    async def format(self) -> int:
        """0 if there are no tables. It creates nothing, not even a file."""

    async def size(self) -> int:
        """In bytes."""

    async def about(self) -> About: ...

    async def note_header(self, header: bytes) -> None: ...

    async def forget_header(self, header: bytes) -> None: ...

    async def census(self, kind: str) -> Census: ...

    async def list_ids(self, file: IO[bytes], owner: bytes | None) -> int:
        """Write the ids of the available conversations, one a line, and return their count.

        They are from one moment, owner by owner, and the least recent of each owner's first.
        """

    async def glance(self, ids: Sequence[str]) -> dict[str, Glance]:
        """Those that have a row, available or not."""

    async def dump(self, ids: Sequence[str]) -> Sequence[Dump | None]:
        """As many from the front as fill a batch, and at least one. None if it is unavailable."""

    async def put(
        self, batch: Sequence[Dump], replacing: Sequence[Glance]
    ) -> Mapping[str, Outcome]:
        """`remove` those, and create these, in order and at once. Returns outcomes by id."""

    async def remove(self, glances: Sequence[Glance]) -> int:
        """Delete those that still look the same, and return their count."""

    async def move_to_top(self, ids: Sequence[str]) -> None:
        """Of their owners' listings, one after another."""

    async def cells(
        self, column: SealedColumn, after: Key | None, header: bytes = b""
    ) -> Sequence[Cell]:
        """The next batch of the available conversations' values that begin with `header`, in the
        order of their keys. It is empty only at the end."""

    async def swap(self, column: SealedColumn, swaps: Sequence[Swap]) -> int:
        """Replace those that still hold the old value and are not locked. Returns their count."""
