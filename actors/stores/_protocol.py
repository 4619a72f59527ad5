"""What the engine asks of a store. All of it is plain data, and a store decides almost nothing.

A store knows four things about a conversation: the lease on its row, its log, its place in the
listing, and its records. It knows no rule of leases or of branches, and no feature.

Times are nanoseconds on the supervisor's clock. Owners and names are UTF-8, so that NUL survives.
A conversation is *available* to its owner while `now < expiry`. A holder whose worker is alive
extends that to `now < deadline`, so that `idle_timeout` spares a running turn. For a conversation
that is not available, or has been deleted and awaits erasure, each call returns None. A call whose
owner is None is the engine's own housekeeping, and checks neither the owner nor the time.
"""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from itertools import accumulate
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Protocol, TypeVar

from actors._durations import NEVER
from actors._errors import StoreError
from actors._history.log.records import Record, RecordChange, Selection
from actors._history.log.state import Change, Details, State
from actors._retry import Attempts
from actors.stores._steps import Found, Step, W
from actors.stores._watching import Polled, WatchPoll

T = TypeVar("T")
OnError = Callable[[StoreError], None]

# Erasure goes in slices, small enough that none holds the loop or a lock for long. A slice is
# at least one conversation, however many messages that has.
SLICE_CONVERSATIONS, SLICE_MESSAGES, SLICE_RECORDS = 200, 2000, 5000
_LOCK_PATIENCE_SECONDS = 10

# The owner of a large conversation while it is being restored. No caller can name a blank owner.
STAGING = " "

# A message. In memory it is an `Entry`. On its way to or from a database it is (position, time,
# said, alias, systems, body, metadata), and the metadata is None if format 1 kept it in the body.
# The column `said` says whether it is in the transcript, unlike a message that `replace` inserted.
Row = tuple[Any, ...]


class Unreachable(StoreError):
    """Nothing was written. The cause affects the whole store, and may be temporary."""


class Withdrawn(Unreachable):
    """The call was never sent, because its caller had left."""


class Damaged(StoreError):
    """One conversation's rows are not as they were written. A missing key is a different error."""

    _usual_text = "the stored conversation is damaged, or was altered"


class Locked(StoreError):
    """Nothing was written, because another transaction has the conversation's row for now."""

    _usual_text = "another transaction keeps the conversation's row locked"


async def despite_locks(call: Callable[[], Awaitable[T]]) -> T:
    """Keep trying while another transaction has the row."""
    async for _ in Attempts(seconds=_LOCK_PATIENCE_SECONDS, longest_pause=0.05):
        try:
            return await call()
        except Locked:
            pass
    raise Locked


class Notice(NamedTuple):
    """A message for one worker, which gets it with its next heartbeat."""

    worker: str
    conversation_id: str
    subject: str | None  # None says to look at the conversation's row


class Beat(NamedTuple):
    time: int | None  # by the database's clock
    notices: Sequence[Notice]


# The listing.


class New(NamedTuple, Generic[W]):
    id: str
    owner: bytes
    name: bytes | None
    created: int
    deadline: int
    numbered: int  # the last number that its records have used
    generation: int
    write: W
    max_conversations: int | None = None
    max_per_owner: int | None = None


# Expired conversations keep their place and their name until they are purged.
Refusal = Literal["name", "max_per_owner", "max_conversations"]


class Listing(NamedTuple):
    """Up to `limit` of an owner's conversations that have `recency < before`, highest first. The
    listing ends early, at the row that brings the total of stored metadata to `most_bytes`."""

    owner: bytes
    now: int
    before: int = NEVER
    limit: int = 1
    id: str | None = None
    name: bytes | None = None
    most_bytes: int = NEVER


class Listed(NamedTuple):
    id: str
    name: bytes | None
    created: int
    updated: int
    expiry: int
    recency: int  # rises with every create and commit, but see `_history/log/recency.py`
    holder: str  # "" unless its worker is alive
    metadata_version: int
    metadata: bytes | None  # None if it is damaged
    details: Any  # `Details`, or on its way from a database their JSON


class MetadataWrite(NamedTuple):
    """A write of a conversation's metadata or, with a `position`, of one message's."""

    id: str
    owner: bytes
    now: int
    position: int | None
    version: int  # the conversation's `metadata_version`, or for a message its `generation`
    metadata: bytes


class Arrival(NamedTuple):
    """What a handover also sets. None leaves a field as it is."""

    name: bytes | None = None
    updated: int | None = None
    idle_timeout: int | None = None
    expiry: int | None = None  # never later than the deadline
    goes_first: bool = False  # move it to the top of the listing; otherwise it keeps its recency


class Handover(NamedTuple):
    id: str
    owner: bytes
    now: int
    ticket: str
    to: bytes  # the new owner, who must differ from `owner`
    receipts: str  # the receipts to store on the row
    max_per_owner: int | None
    arrival: Arrival


class Handed(NamedTuple):
    outcome: Literal["done", "unavailable", "fenced", "name", "max_per_owner"]
    receipts: str | None  # the row's, whoever owns it. None if there is no row.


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
    awaits_erasure: bool  # whether any conversation still awaits erasure


# The log.


class Stretch(NamedTuple):
    low: int
    high: int
    most: int


class LogRead(NamedTuple):
    """The first `most` messages in each stretch, or the last if `backwards`."""

    id: str
    owner: bytes
    now: int
    generation: int
    stretches: Sequence[Stretch]
    backwards: bool = False
    alias: str | None = None  # if given, read the message with this alias instead of any stretches
    most_bytes: int = NEVER  # the read may stop at the message that brings the total to this

    def within_bytes(self, sizes: Iterable[tuple[int, int]]) -> dict[int, int]:
        """Given each message's position and size, pick those to read before `most_bytes` is met."""
        needed, total = {}, 0
        for position, size in sorted(sizes, reverse=self.backwards):
            needed[position] = size
            total += size
            if total >= self.most_bytes:
                break
        return needed


class Excerpt(NamedTuple):
    generation: int
    next_position: int
    details: Details
    outline: str | None  # None if the reader's generation is still true
    messages: Sequence[Row]  # in any order
    is_cut_short: bool = False  # by `most_bytes`


class Skim(NamedTuple):
    """A read of each conversation's newest messages, up to its position in `highs`, unparsed.

    It gives up to `most` messages of each conversation, and only as many as fit in `room` bytes. If
    it names one conversation, the first message always fits. Messages that `replace` inserted are
    left out.
    """

    owner: bytes
    now: int
    ids: Sequence[str]
    highs: Sequence[int]
    most: int
    room: int

    def fitting(self, sizes: Sequence[int]) -> int:
        """How many of a conversation's messages, which have these sizes, fit in the skim."""
        if sum(sizes) <= self.room:
            return len(sizes)
        count = bisect_right(list(accumulate(sizes)), self.room)
        return max(count, 1) if sizes and len(self.ids) == 1 else count

    def rest(self, positions: Sequence[int], given: int) -> int | None:
        """The next skim's `high`, if only the first `given` of `positions` fitted, or None."""
        if given < len(positions):
            return positions[given]
        return positions[-1] - 1 if len(positions) == self.most else None


class Skimmed(NamedTuple):
    """One conversation's skimmed messages, newest first, or none if it is not available."""

    positions: Sequence[int]
    aliases: Sequence[str | None]
    bodies: Sequence[bytes]  # the JSON of each `stored_form`, or empty if it is damaged
    rest: int | None  # the next skim's high, unless there are no more


# Records.


class RecordRead(NamedTuple):
    id: str
    owner: bytes | None
    now: int
    selections: Sequence[Selection]
    worker: str = ""  # if given, also say whether this worker is alive


class RecordsFound(NamedTuple):
    holder: str
    is_alive: bool  # the worker that was asked about
    records: Sequence[Record]  # in any order


class Condition(NamedTuple):
    """Bounds on how many records a selection has, and on the size of their stored bodies."""

    selection: Selection
    least: int = 0
    most: int = NEVER
    most_bytes: int = NEVER

    def holds(self, count: int, size: int) -> bool:
        return self.least <= count <= self.most and size <= self.most_bytes


class RecordEdit(NamedTuple):
    """A change to records that needs no commit. It is made only if all its conditions hold."""

    id: str
    owner: bytes | None
    now: int
    change: RecordChange
    conditions: Sequence[Condition] = ()
    # If given, the edit is made only while this lease holds the conversation.
    lease_id: str | None = None
    is_durable: bool = False  # flush it to the disk before answering
    is_activity: bool = False  # put off the expiry, by the conversation's idle timeout
    # With `is_activity`, a new idle timeout; a change raises `generation`.
    idle_timeout: int | None = None
    is_news: bool = False  # announce it to the owner's watchers, as activity always is


class Edited(NamedTuple):
    unmet: int | None  # the index of the first condition that did not hold
    numbered: int  # the last number that the conversation's records have used


class DueSearch(NamedTuple):
    """The oldest `limit` records of these kinds that have `due_at <= before`. It passes over a
    conversation that is held, is not available, or has a record of the kind `unless`."""

    kinds: Sequence[str]
    before: int
    now: int
    unless: str
    limit: int


class Due(NamedTuple):
    id: str
    owner: bytes
    due_at: int
    latest: int  # the last `due_at` among the conversation's records of the same kind


class Upkeep(Protocol):
    """The calls that carry nothing to encode, and so are the same for a backend and a database."""

    async def ping(self) -> None:
        """Raise unless the store could be written to. Write nothing."""

    async def heartbeat(self, worker: str, lease: int) -> Beat:
        """Count the worker as alive for `lease` nanoseconds more, by the store's own clock.

        A `lease` of 0 marks it as dead. Returns the worker's notices, and deletes them.
        """

    async def erase(self, owner: bytes | None) -> Erased:
        """Erase a slice of the deleted conversations, of that owner or of any.

        Erasing a conversation in any way notifies its holder. Raises `Locked` if more remain and
        all that it tried are locked.
        """

    async def purge(self, now: int) -> Purged:
        """Erase a slice of the conversations and of the records that have expired. A database
        also removes the rows of workers that have died."""

    async def find_due(self, search: DueSearch) -> Sequence[Due]: ...

    async def poll_watches(self, poll: WatchPoll) -> Polled:
        """See `_watching.py`."""


class Backend(Upkeep, Protocol):
    """An open store. Each call is atomic, and raises only `StoreError` or `SupervisorClosed`."""

    def backlog(self, owner: bytes | None) -> float:
        """About how many seconds that owner's next call would wait. For None, the longest that
        any owner's would."""

    def exchange(self, step: Step[Change]) -> Awaitable[Found[State] | None]: ...

    def withdraw(self, ticket: str) -> None:
        """If the claim with this ticket is still unsent, make it raise `Withdrawn` instead."""

    def note_idle(self, id: str) -> None:
        """A hint that the conversation has gone idle."""

    async def notify(self, notice: Notice) -> None: ...

    async def create(self, new: New[Change]) -> Refusal | None: ...

    async def conversations(self, listing: Listing) -> Sequence[Listed]: ...

    async def write_metadata(self, write: MetadataWrite) -> bool:
        """If `write.version` is current, store the metadata, raise the version, and return True."""

    async def hand_over(self, handover: Handover) -> Handed:
        """If the ticket is the holder, give the conversation to another owner, with all it has.

        That ends the lease, empties the line, and raises the version and the generation. Any other
        outcome changes nothing. An earlier `delete_all` of the new owner's does not erase the
        conversation, though while that erasure is pending the conversation may have to move to the
        top of the listing.

        A feature calls `Handovers` in `_features/handover`, which also deals with expired namesakes
        and lost replies: `give(owner, id, to, Arrival(...))` queues for the lease, and
        `give_held`, with the same arguments, is for the `edit` of a `Write`, which has it. So a
        large conversation can be filled under another owner, and appear in one step.
        """

    async def delete(self, deletion: Deletion) -> int:
        """Delete, and return how many conversations were available. One conversation is erased at
        once. All of an owner's may be too many for that, so they only cease to be available, and
        await `erase`."""

    async def read_log(self, read: LogRead) -> Excerpt | None: ...

    async def skim(self, skim: Skim) -> Sequence[Skimmed]:
        """For reading through many logs quickly. It may see each at a different moment."""

    async def read_records(self, read: RecordRead) -> RecordsFound | None: ...

    async def edit_records(self, edit: RecordEdit) -> Edited | None: ...


class Store(ABC):
    """A place for conversations. It has no public methods: give it to a `Supervisor`."""

    _durable: ClassVar[bool]
    _lease: int  # how long one heartbeat keeps a worker alive

    @abstractmethod
    def _open(
        self, worker: str, on_news: Callable[[], None], on_error: OnError = lambda error: None
    ) -> AbstractAsyncContextManager[Backend]:
        """A store that can tell when the worker has been notified calls `on_news`. It tells
        `on_error` when work of its own fails, since no caller would hear of that."""
