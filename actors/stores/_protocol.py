"""What the engine asks of a store.

An actor claims a `Lease`, which brings it the committed `State`, and ends it with a commit or a
release. A store grants one lease on a conversation at a time, and takes a commit only from the
latest. That is what keeps several supervisors on one store correct.

Times are integer nanoseconds on the supervisor's clock. Every call that names a conversation
raises `ConversationUnavailable` unless it exists, belongs to `owner`, and `now < expires`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

from actors._errors import ActorsError, CapacityReached
from actors._history.message import Message

NEVER = 2**63 - 1
PURGE_CHUNK = 500  # small enough that a mass expiry never holds the loop or a lock for long

# A message's position, time and origin. Positions rise and are never reused, so a cached one
# cannot be stale. The origin is its position in the transcript: its own if it was said, the
# original's if `replace` copied it, and None if `replace` made it up.
Stamp = tuple[int, int, int | None]
Entry = tuple[Message, Stamp]


@dataclass(slots=True)
class State:
    """A conversation as of one commit. Never mutated, so it is shared freely."""

    messages: tuple[Message, ...]
    stamps: tuple[Stamp, ...]
    next_position: int
    metadata: str | None
    keys: tuple[str, ...]
    deadline: int  # the end of its lifetime
    expires: int  # that or the idle deadline, whichever is sooner
    version: int = 0  # counts commits


@dataclass(slots=True)
class Change:
    """The next state. Whatever leaves the window is erased, unless it is in `archived`."""

    state: State
    archived: Sequence[Entry]
    truncate: int | None  # first erase the archive from this position on
    interrupted: bool  # a partial turn, which `stop` must not refuse


@dataclass(slots=True, eq=False)
class Lease:
    owner: str
    id: str
    turn: bool  # rather than a brief write, which `stop` leaves alone
    wait: bool  # if not, `claim` raises ConversationBusy rather than queue behind a turn
    revoke: Callable[[ActorsError], bool]  # tells the holder; True if that ended a turn
    state: State | None = None  # the holder's cache, and once claimed the current state
    fence: int = 0
    checked: float = 0  # when a durable store last knew it to be good


class Caps(NamedTuple):
    total: int | None
    per_owner: int | None

    def refusal(self, total: int, owned: int) -> CapacityReached | None:
        """The error for one more conversation beside these, if there is no room for it."""
        if self.per_owner is not None and owned >= self.per_owner:
            return CapacityReached(f"max_per_owner ({self.per_owner}) is reached")
        if self.total is not None and total >= self.total:
            return CapacityReached(f"max_conversations ({self.total}) is reached")
        return None


class Summary(NamedTuple):
    id: str
    created: int
    updated: int
    expires: int
    metadata: str | None
    recency: int  # rises with every create and commit in the store


class Purged(NamedTuple):
    ids: list[str]
    next_expiry: int


class Backend(Protocol):
    """An open store."""

    async def create(self, owner: str, id: str, state: State, caps: Caps, now: int) -> None:
        """Raises `CapacityReached`. Expired conversations count until they are purged."""

    async def read(self, owner: str, id: str, cached: State | None, now: int) -> State: ...

    async def claim(self, lease: Lease, now: int) -> bool:
        """Take the lease, or else a place in line for it. Ask again soon to keep that place."""

    async def commit(self, lease: Lease, change: Change, now: int) -> None:
        """Apply the change and end the lease. Raises `TurnAborted` if it is lost or stopped."""

    def release(self, lease: Lease) -> None:
        """Give up the lease or the place in line. Does nothing after a commit."""

    def rest(self, id: str) -> None:
        """A hint that the conversation has gone idle."""

    async def stop(self, owner: str, id: str, now: int) -> bool: ...

    async def delete(self, owner: str, id: str, now: int) -> None: ...

    async def delete_all(self, owner: str, now: int) -> list[str]:
        """Erase them all, and return the ids of those that had not expired."""

    async def purge(self, now: int) -> Purged:
        """Erase at most `PURGE_CHUNK` expired conversations."""

    async def conversations(self, owner: str, before: int, limit: int, now: int) -> list[Summary]:
        """Those with `recency < before`, latest first."""

    async def transcript(
        self, owner: str, id: str, start: int, limit: int, now: int
    ) -> list[Entry]:
        """What was said from position `start` on, remembered or archived."""


class Store(ABC):
    """A place for conversations. It has no public methods: give it to a `Supervisor`."""

    _durable: ClassVar[bool]

    @abstractmethod
    def _open(self) -> AbstractAsyncContextManager[Backend]: ...
