"""The requests for one conversation that have not had their answer, in arrival order."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from actors._history.calls.decisions import Decisions
from actors._history.log.draft import Draft
from actors._history.log.entries import Entry
from actors._history.log.records import Selection
from actors._history.log.state import State
from actors._leases.tickets import Ticket
from actors._runtime import Waiter, wake

IfBusy = Literal["wait", "reject", "stop"]
# Given the ticket of a commit that clears the conversation, returns the records to keep.
KeptByClear = Callable[[Ticket], Awaitable[Sequence[Selection]]]


@dataclass(slots=True, eq=False, repr=False)
class Request:
    is_turn: ClassVar[bool] = False
    takes_room: ClassVar[bool] = True  # it counts against the mailbox's size

    key: str | None = None  # the digest of the idempotency key
    if_busy: IfBusy = "wait"
    instead_of: str | None = None
    after: str | None = None
    decisions: Decisions | None = None
    yields_to_original: bool = field(init=False, default=False)  # see `OriginalIsRunning`
    kept_by_clear: tuple[KeptByClear, ...] = field(init=False, default=())  # set by `clear`
    waiter: Waiter | None = field(init=False, default=None)  # what its caller is waiting on
    queued: bool = field(init=False, default=False)  # it has a place in the mailbox
    answered: bool = field(init=False, default=False)
    error: BaseException | None = field(init=False, default=None)

    def may_be_refused(self) -> bool:
        """Whether the request is new work, which an overloaded worker refuses."""
        return True

    def is_checked_early(self) -> bool:
        """Whether to validate the request as soon as it meets a running turn, before it waits."""
        return self.if_busy != "wait" or self.decisions is not None

    def stops_others(self) -> bool:
        """Whether the request stops a running turn.

        A request with decisions never does. Another request could commit the same decisions between
        this one's check and its stop, and the stop would then interrupt the approved tool.
        """
        return self.if_busy == "stop" and self.decisions is None

    def caller_has_left(self) -> bool:
        return not self.queued or (self.waiter is not None and self.waiter.cancelled())


class Read(Request):
    """A `get`."""

    state: State


class Write(Request):
    """A request that holds the lease only for one commit."""

    is_quiet: ClassVar[bool] = False  # see `Change.is_quiet`
    stored: Sequence[Entry] = ()  # the messages that it added

    def __init__(self, edit: Callable[[Draft], Awaitable[bool] | None], key: str | None = None):
        """`edit` changes the draft. If it is async, it returns whether to commit."""
        super().__init__(key)
        self.edit = edit


class Mailbox(list[Request]):
    """A conversation's queue of requests. The first is the one being served.

    Nothing here suspends, so cancellation can neither lose a request nor leave one behind.
    """

    __slots__ = ("reader",)

    def __init__(self) -> None:
        self.reader: Waiter | None = None  # what the actor is waiting on

    def put(self, request: Request) -> None:
        request.queued = True
        self.append(request)
        if len(self) == 1:
            wake(self.reader)

    def withdraw(self, request: Request) -> None:
        """Free the request's place now, without waiting for the actor to run."""
        if request.queued:
            request.queued = False
            self.remove(request)
            wake(self.reader)

    def answer(self, request: Request, error: BaseException | None = None) -> None:
        if not request.answered:
            request.answered, request.error = True, error
            if request.queued:
                request.queued = False
                self.remove(request)
            wake(request.waiter)
