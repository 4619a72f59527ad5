"""What the engine asks of a store. All of it is plain data, and a store decides almost nothing.

A store keeps a row for each conversation, and that conversation's log. It knows no rule of leases
or of branches: it carries out `Step`s, and fetches and erases spans of positions.

Times are nanoseconds on the supervisor's clock. Owners and names are UTF-8, so that NUL survives.
A conversation is *available* to its owner while `now < expiry`. A holder whose worker is alive
extends that to `now < deadline`, so that `idle_timeout` spares a running turn. For a conversation
that is not available, or has been deleted and awaits erasure, each call returns None.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Protocol, TypeVar

from actors._durations import SECOND
from actors._errors import StoreError
from actors._history.log.state import Change, State

KEPT_FOR = 120 * SECOND  # a reply, after its end
POST_KEYS_LAST = 86_400 * SECOND
MOST_POSTS, MOST_POSTED_BYTES = 1000, 64 * 2**20  # in one inbox
# Erasure goes in slices, small enough that none holds the loop or a lock for long. A slice is
# at least one conversation, however many messages that has.
SLICE_CONVERSATIONS, SLICE_MESSAGES = 200, 2000

# A message, whose first two fields are its position and its time. It is an `Entry` in memory,
# and a `MessageRow` on its way to or from a database.
Record = tuple[Any, ...]


class Commit(Protocol):
    """A `Change`, or on its way to a database a `Write`."""

    def versions(self) -> tuple[int, int | None]:
        """The version that it sets, and the metadata's if it sets that."""


W = TypeVar("W", bound=Commit)
S = TypeVar("S")  # A conversation: a `State`, or on its way from a database a `Stored`.


class Unreachable(StoreError):
    """Nothing was written, the cause is no one conversation's, and it may pass."""


class Withdrawn(Unreachable):
    """It was never sent, because its caller had left."""


class Damaged(StoreError):
    """One conversation's rows are not as they were written. A wrong key is not this."""

    def __str__(self) -> str:
        return "the stored conversation is damaged, or was altered"


class Locked(StoreError):
    """Nothing was written, because another transaction has the conversation's row for now."""


# Every turn makes two of each of these, and a named tuple takes twice as long to make and to read.


@dataclass(slots=True)
class Step(Generic[W]):
    """One atomic change to a conversation's row, or a look at it. See `_steps.py`.

    The row has a `holder`, which is a ticket or "", and a list of the tickets that are `waiting`.
    """

    id: str
    owner: bytes | None  # None, to tidy a lease: then neither the owner nor the time is checked
    now: int
    expect: str | None = None  # If this is the holder...
    become: str = ""  # ...make this the holder instead.
    known: State | None = None  # Read the state, unless this is current or a write was applied.
    join: str | None = None  # Wait in line. Then swap only from the front of it.
    write: W | None = None  # Apply this too. Then swap only if the row's versions are one behind.
    leave: str | None = None  # Take this ticket out of the line.
    notify: bool = False  # Tell the worker of the holder that was found to look at this row.


@dataclass(slots=True)
class Found(Generic[S]):
    """The row after a step."""

    swapped: bool
    holder: str
    alive: bool  # the holder's worker, or if there is none the first waiter's. True after a swap.
    waiting: Sequence[str]
    state: S | None


class New(NamedTuple, Generic[W]):
    id: str
    owner: bytes
    name: bytes | None
    created: int
    deadline: int
    max_conversations: int | None
    max_per_owner: int | None
    write: W
    posts: Sequence[tuple[int, bytes]]  # each one's stamp and body


# Expired conversations keep their place and their name until they are purged.
Refusal = Literal["name", "max_per_owner", "max_conversations"]


class Listing(NamedTuple):
    """Up to `limit` of an owner's conversations that have `recency < before`, latest first."""

    owner: bytes
    now: int
    before: int
    limit: int
    id: str | None = None
    name: bytes | None = None


class Listed(NamedTuple):
    id: str
    name: bytes | None
    created: int
    updated: int
    expiry: int
    recency: int  # rises with every create and commit in the store
    holder: str  # "" unless its worker is alive
    metadata: bytes | None  # None if it is damaged


class Stretch(NamedTuple):
    low: int
    high: int
    most: int


class LogRead(NamedTuple):
    """The first `most` messages that were said in each stretch, or the last if `backwards`."""

    id: str
    owner: bytes
    now: int
    generation: int
    stretches: Sequence[Stretch]
    backwards: bool


class Excerpt(NamedTuple):
    generation: int
    next_position: int
    outline: str | None  # None if the reader's generation is still true
    messages: Sequence[Record]  # in any order
    is_bulky: bool = False  # so a database has left them out. The engine never sees this.


class Subject(NamedTuple):
    """What has metadata: a conversation, or with a `position` one of its messages."""

    id: str
    owner: bytes
    now: int
    position: int | None


class Annotation(NamedTuple):
    version: int  # the conversation's `metadata_version`, or for a message its `generation`
    metadata: bytes | None  # None if there is no such message
    alias: str | None


class Publication(NamedTuple):
    """News of a reply. It does nothing once the reply has ended or been erased."""

    conversation_id: str
    id: str
    progress: bytes
    until: int | None  # given when it ends: how long to keep it
    parent_id: str | None = None
    opens: bool = False  # the first, which creates it, and takes its key from any earlier reply
    key: str | None = None
    events: bytes = b""
    total: int = 0  # of the reply's events, up to the last of those


class ReplyRead(NamedTuple):
    """The reply with this id, or else this key, or else the one that has the lease."""

    conversation_id: str
    owner: bytes
    now: int
    id: str | None
    key: str | None
    seen: int | None  # also read the publications that go past this many events


class ReplyRecord(NamedTuple):
    id: str  # "" if the conversation has no such reply
    parent_id: str | None = None
    progress: bytes = b""
    ended: bool = False
    total: int = 0
    alive: bool = False  # its worker
    holds: bool = False  # the lease
    events: Sequence[tuple[int, bytes]] = ()  # as published, each with its total, in any order
    is_bulky: bool = False  # as for `Excerpt`


class Posting(NamedTuple):
    id: str
    owner: bytes
    now: int
    stamp: int
    expiry: int  # puts the conversation's off to this, but not past its deadline
    key: str | None
    body: bytes


Posted = Literal["posted", "repeated", "too many", "too large"]


class InboxRead(NamedTuple):
    id: str
    owner: bytes
    now: int
    after: int  # only the posts numbered above this


class Inbox(NamedTuple):
    """It exists, and is sooner or later due, while it has posts or `tried` is not 0."""

    attempts: int
    tried: int  # the last post that was given to a handler that has yet to finish
    posts: Sequence[tuple[int, int, bytes]]  # each one's number, stamp and body, in any order
    is_bulky: bool = False  # as for `Excerpt`


class Schedule(NamedTuple):
    """Sets these fields of an inbox, if that lease still holds the conversation."""

    id: str
    lease_id: str
    attempts: int
    tried: int
    not_before: int


class Due(NamedTuple):
    """Inboxes whose newest post is from before `quiet`, or whose oldest is from before `overdue`.

    It passes over one that is put off past `now`, or whose conversation is held or has expired.
    Those that it finds, it puts off until `reserve`.
    """

    now: int
    quiet: int
    overdue: int
    reserve: int
    limit: int


class Notice(NamedTuple):
    conversation_id: str
    reply_id: str | None  # which someone follows. None says to look at the conversation's row.


class Deletion(NamedTuple):
    owner: bytes
    id: str | None  # None for all of the owner's
    now: int


class Erased(NamedTuple):
    ids: list[str]
    more: bool


class Purged(NamedTuple):
    ids: list[str]
    next_expiry: int  # `now` if more is due at once
    awaits_erasure: bool  # whether anything does


class Backend(Protocol):
    """An open store. Each call is atomic, and raises only `StoreError` or `SupervisorClosed`."""

    def backlog(self, owner: bytes | None) -> float:
        """About how many seconds that owner's next call would wait. For None, the unluckiest's."""

    async def ping(self) -> None:
        """Raise unless it could be written to."""

    async def exchange(self, step: Step[Change]) -> Found[State] | None: ...

    def withdraw(self, ticket: str) -> None:
        """If the claim with this ticket has yet to be sent, it raises `Withdrawn` instead."""

    def rest(self, id: str) -> None:
        """A hint that the conversation has gone idle."""

    async def heartbeat(self, worker: str, lease: int) -> Sequence[Notice]:
        """Count this worker as alive for `lease` more, by the store's own clock. Return, and
        forget, its notices."""

    async def depart(self, worker: str) -> None:
        """Count it as dead from now on."""

    async def create(self, new: New[Change]) -> Refusal | None: ...

    async def delete(self, deletion: Deletion) -> int:
        """Return how many were available. One conversation is erased at once. All of an owner's
        may be too many for that, so they only cease to be available, and await `erase`."""

    async def erase(self, owner: bytes | None) -> Erased:
        """Erase a slice of what awaits it, of that owner or of any. Whatever erases a conversation
        notifies its holder."""

    async def purge(self, now: int) -> Purged:
        """Erase a slice of the conversations that have expired, and of the replies and posts' keys
        whose time is up. For a dead worker's reply, that time starts now."""

    async def conversations(self, listing: Listing) -> Sequence[Listed]: ...

    async def read_log(self, read: LogRead) -> Excerpt | None: ...

    async def locate(self, owner: bytes, id: str, alias: str) -> int | None:
        """The position of the message with this alias. It does not check the owner."""

    async def read_metadata(self, subject: Subject) -> Annotation | None: ...

    async def write_metadata(self, subject: Subject, version: int, metadata: bytes) -> bool:
        """If that is still the version, store the metadata, raise the version, and return True."""

    async def publish(self, publication: Publication) -> None: ...

    async def read_reply(self, read: ReplyRead) -> ReplyRecord | None: ...

    async def ask_for(self, conversation_id: str, reply_id: str) -> None:
        """Notify the reply's worker that it has a follower."""

    async def post(self, posting: Posting) -> Posted | None: ...

    async def read_inbox(self, read: InboxRead) -> Inbox | None: ...

    async def schedule(self, schedule: Schedule) -> None: ...

    async def take_due(self, due: Due) -> Sequence[tuple[str, bytes]]:
        """Each one's id and owner."""


class Store(ABC):
    """A place for conversations. It has no public methods: give it to a `Supervisor`."""

    _durable: ClassVar[bool]
    _lease: int  # how long one heartbeat keeps a worker alive

    @abstractmethod
    def _open(
        self, worker: str, on_news: Callable[[], None]
    ) -> AbstractAsyncContextManager[Backend]:
        """A store that can tell when the worker has been notified calls `on_news`."""
