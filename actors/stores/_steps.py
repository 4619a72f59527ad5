"""The four steps that a worker can take on a conversation's row, and what each does to it.

The row has a `holder`, which is a ticket or "", and a line of the tickets that are `waiting`. Each
step is atomic. `take` serves memory and SQLite, whose rows Python can reach. PostgreSQL does the
same in `actors_judge`, since a second round trip would cost too much.

The steps are dataclasses with slots. Every turn makes two, and a named tuple takes twice as long to
make and to read.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from actors._history.log.records import Selection
from actors._history.log.state import NOTHING, State


class Versioned(Protocol):
    """A `Change`, or on its way to a database a `Write`."""

    def versions(self) -> tuple[int, int | None]:
        """The version that it sets, and the metadata's if it sets that."""


W = TypeVar("W", bound=Versioned)
S = TypeVar("S")  # A conversation: a `State`, or on its way from a database a `Stored`.


@dataclass(slots=True)
class Look:
    id: str
    owner: bytes | None
    now: int = 0
    known: State | None = None  # Read the state, unless this is current or None.
    probe: Selection | None = None  # Say whether there is such a record.


@dataclass(slots=True)
class Claim:
    """Look, and become the holder if there is none and nobody is ahead. Otherwise wait in line."""

    id: str
    owner: bytes
    now: int
    ticket: str
    known: State | None = None
    probe: Selection | None = None


@dataclass(slots=True)
class Commit(Generic[W]):
    """If the ticket is the holder and the row's versions are one behind, apply the write.
    Otherwise read the whole state."""

    id: str
    owner: bytes
    now: int
    ticket: str
    keep: bool  # stay the holder
    write: W

    known, probe = NOTHING, None


@dataclass(slots=True)
class Swap:
    id: str
    owner: bytes | None
    now: int = 0
    expect: str | None = None  # If this is the holder...
    become: str = ""  # ...make this the holder instead.
    leave: str | None = None  # Take this ticket out of the line.
    notify: bool = False  # Tell the worker of the holder that was found to look at this row.

    known = probe = None


Step = Look | Claim | Commit[W] | Swap


@dataclass(slots=True)
class Found(Generic[S]):
    """The row after a step."""

    swapped: bool
    holder: str
    alive: bool  # the holder's worker, or if there is none the first waiter's. True after a swap.
    waiting: Sequence[str]
    has_record: bool  # the answer to the probe
    state: S | None


class Leased(Protocol):
    holder: str
    waiting: tuple[str, ...]
    version: int
    metadata_version: int
    generation: int
    receipts: str


def take(step: Step[W], row: Leased) -> bool:
    """Move the line and the holder, and return whether the step got what it wanted."""
    if isinstance(step, Claim):
        if not row.holder and row.waiting[:1] in ((), (step.ticket,)):
            row.holder, row.waiting = step.ticket, row.waiting[1:]
            return True
        if step.ticket not in row.waiting:
            row.waiting += (step.ticket,)
    elif isinstance(step, Commit):
        version, metadata_version = step.write.versions()
        is_next = version == row.version + 1
        is_next = is_next and metadata_version in (None, row.metadata_version + 1)
        if row.holder == step.ticket and is_next:  # the fence: see `_leases/lease.py`
            row.holder = step.ticket if step.keep else ""
            return True
    elif isinstance(step, Swap):
        row.waiting = tuple(ticket for ticket in row.waiting if ticket != step.leave)
        if row.holder == step.expect:
            row.holder = step.become
            return True
    return False


def is_stale(known: State, row: Leased) -> bool:
    return (
        known.receipts != row.receipts
        or known.generation != row.generation
        or known.metadata_version != row.metadata_version
    )


def first_in_the_way(row: Leased) -> str:
    return row.holder or (row.waiting[0] if row.waiting else "")


def lease_id_of(ticket: str) -> str:
    return ".".join(ticket.split(".")[:2])


def is_running(holder: str) -> bool:
    """Whether it is a turn that has not been stopped. A key's digest has no dot."""
    return ".turn." in holder


def worker_of(ticket: str) -> str:
    return ticket.partition(".")[0]
