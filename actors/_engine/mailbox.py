"""The requests for one conversation that have not had their answer, in arrival order."""

from collections import deque
from collections.abc import Callable

from actors._engine.draft import Draft
from actors._engine.turn import Turn
from actors._runtime import Signal
from actors.stores._protocol import State


class Request:
    answered = False
    withdrawn = False  # it no longer has a place in the mailbox
    error: BaseException | None = None
    wait = True  # False refuses to queue behind a turn

    def __init__(self, signal: Signal) -> None:
        self.signal = signal


class Read(Request):
    """A `get`."""

    state: State


class Write(Request):
    """An `add` or a `clear`."""

    def __init__(self, signal: Signal, edit: Callable[[Draft], None]) -> None:
        self.signal = signal
        self.edit = edit


class Hold(Request):
    """A turn. It is signalled twice: when it is granted, and when it is answered."""

    finished = False  # the body ended normally, and in time
    # Set when it is granted. `expires` is wall time, `started` monotonic.
    turn: Turn
    started: int
    expires: int

    def __init__(
        self, signal: Signal, task: object, key: str | None, keep_partial: bool, wait: bool
    ) -> None:
        self.signal = signal
        self.task = task
        self.key = key
        self.keep_partial = keep_partial
        self.wait = wait


class Mailbox:
    """The first request is the one being served.

    Nothing here suspends, so cancellation can neither lose a request nor leave one behind.
    """

    __slots__ = ("changed", "requests", "size")

    def __init__(self, size: int, changed: Signal) -> None:
        self.size = size
        self.changed = changed  # wakes the actor
        self.requests: deque[Request] = deque()

    def refusal(self, request: Request) -> str | None:
        if not request.wait and any(isinstance(other, Hold) for other in self.requests):
            return "a turn is running"
        if len(self.requests) > self.size:
            return f"mailbox_size ({self.size}) is reached"
        return None

    def put(self, request: Request) -> None:
        self.requests.append(request)
        if len(self.requests) == 1:
            self.changed.set()

    def withdraw(self, request: Request) -> None:
        """Free the request's place now, without waiting for the actor to run."""
        if not request.withdrawn:
            request.withdrawn = True
            self.requests.remove(request)
            self.changed.set()

    def answer(self, request: Request, error: BaseException | None = None) -> None:
        if not request.answered:
            request.answered, request.error = True, error
            self.withdraw(request)
            request.signal.set()
