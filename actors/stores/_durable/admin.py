"""What the command line asks of a database: its rows as they are stored, whoever owns them.

Nothing here registers a worker, takes a lease or decrypts. Each call is one short transaction, so
it is safe beside running workers, and a command that is killed leaves nothing half done.
"""

from collections.abc import Mapping, Sequence
from typing import IO, Any, Literal, NamedTuple, Protocol

from actors.stores._durable.database import Head, Write
from actors.stores._protocol import New, Record

# One read stops once it has this much. That bounds the memory, and the write that follows it.
BATCH_BYTES = 2 * 2**20
ROW_BYTES = 100  # counted for each row, so that many tiny ones fill a batch too


class Census(NamedTuple):
    conversations: int
    owners: int
    awaiting_erasure: int  # expired or deleted, and so not among `conversations`
    messages: int
    waiting_posts: int
    live_workers: int
    running_turns: int


class Revision(NamedTuple):
    """One of these moves whenever a user changes anything in a conversation."""

    version: int
    generation: int
    metadata_version: int
    updated: int
    expiry: int
    posts: int  # how many wait
    newest_post: int  # its stamp, or 0


class Glance(NamedTuple):
    """Enough of a conversation to tell whether it has changed."""

    id: str
    owner: bytes
    recency: int
    receipts: str
    available: bool
    held: bool  # by a live worker
    revision: Revision


class Attempts(NamedTuple):
    """An inbox that has been given to a handler."""

    oldest: int
    newest: int
    attempts: int
    not_before: int
    posts_tried: int  # a count, since each store numbers posts in its own way


class Dump(NamedTuple):
    """A whole conversation at one moment, still sealed. Its lease and replies are left out."""

    id: str
    owner: bytes
    name: bytes | None
    created: int
    updated: int
    deadline: int
    expiry: int
    generation: int
    metadata_version: int
    metadata: bytes
    summary: bytes
    outline: str | None
    head: Head
    messages: Sequence[Record]  # each a `MessageRow`, in order
    posts: Sequence[tuple[int, bytes]]  # each one's stamp and body, in order
    post_keys: Sequence[tuple[str, int]] = ()  # each one's digest and stamp
    attempts: Attempts | None = None

    def revision(self) -> Revision:
        counts = self.head.version, self.generation, self.metadata_version
        newest_post = max((stamp for stamp, _ in self.posts), default=0)
        return Revision(*counts, self.updated, self.expiry, len(self.posts), newest_post)

    def size(self) -> int:
        size = ROW_BYTES + len(self.metadata) + len(self.summary)
        for *_, body, metadata in self.messages:
            size += ROW_BYTES + len(body) + len(metadata or b"")
        return size + sum(ROW_BYTES + len(body) for _, body in self.posts)

    def as_new(self) -> New[Write]:
        """All but its generation, its posts' keys and its attempts, which `create` never sets."""
        write = Write(
            head=self.head,
            updated=self.updated,
            expiry=self.expiry,
            erased=(),
            inserted=self.messages,
            reshaped=False,
            cleared_at=0,
            outline=self.outline,
            metadata=self.metadata,
            metadata_version=self.metadata_version,
            summary=self.summary,
            received=0,
            answers_inbox=False,
        )
        no_caps = None, None
        return New(
            self.id, self.owner, self.name, self.created, self.deadline, *no_caps, write, self.posts
        )


Outcome = Literal["stored", "exists", "name taken"]


Key = tuple[Any, ...]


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
    place: str  # the place that `Codec` binds a value to, as a pattern over the key

    def place_of(self, cell: Cell) -> str:
        return self.place.format(*cell.key)


SEALED_COLUMNS = (
    SealedColumn("conversations", "metadata", ("id",), "metadata"),
    SealedColumn("conversations", "summary", ("id",), "summary"),
    SealedColumn("messages", "body", ("conversation", "position"), "{1}"),
    SealedColumn("messages", "metadata", ("conversation", "position"), "{1}/metadata"),
    SealedColumn("posts", "body", ("conversation", "number"), "post"),
    SealedColumn("replies", "progress", ("conversation", "id"), "{1}"),
    SealedColumn("events", "body", ("conversation", "reply", "total"), "{1}/{2}"),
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

    async def census(self) -> Census: ...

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

    async def cells(self, column: SealedColumn, after: Key | None) -> Sequence[Cell]:
        """The next batch in the order of their keys. It is empty only at the end."""

    async def swap(self, column: SealedColumn, swaps: Sequence[Swap]) -> int:
        """Replace those that still hold the old value and are not locked. Returns their count."""
