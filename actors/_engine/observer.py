"""What a supervisor tells an observer, such as the OpenTelemetry integration."""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol, TypeVar

from actors._engine.eventlog import EventLog
from actors._engine.stats import OUTCOMES

T = TypeVar("T")

# Who runs the body: the caller of `turn` or `run`, the task of a `start`, or that of `on_post`.
TurnKind = Literal["turn", "reply", "inbox"]


class TurnObserver(Protocol):
    """Observes one turn. Each method is called in the task where the event happens."""

    def waiting(
        self, step: Literal["enter", "save", "commit"]
    ) -> Callable[[BaseException | None], None]:
        """The turn begins to wait. Return a function to call when it stops, with any failure."""

    def entered(self) -> None:
        """The body is about to run."""

    def ended(self, outcome: str, cause: BaseException | None) -> None:
        """The turn has ended. This is always the last call.

        Beyond the outcomes of `Stats` there are "refused", "skipped" (another turn does its work)
        and "cancelled" (its caller stopped waiting to enter, or for a commit that may yet succeed).
        """


class Observer(Protocol):
    """Hears of a supervisor's turns and posts. Pass one to `Supervisor.observe`.

    Its methods run on the event loop, so they must not block. An exception in one changes nothing
    for the conversation, and the first is logged as `telemetry_failed`.
    """

    def turn(self, kind: TurnKind, conversation_id: str | None) -> TurnObserver:
        """A turn is being entered. Return its observer. The id is None if it is malformed."""

    def posted(self, outcome: Literal["posted", "repeated", "full"]) -> None:
        """A call to `post` has reached an inbox."""

    def posts_taken(self, seconds_waited: Sequence[float]) -> None:
        """Posts that have waited this long are going to `on_post` for the first time."""

    def posts_given_up(self, count: int) -> None:
        """After `on_post`'s last retry failed, `count` posts enter the history unanswered."""


class Skipped(Exception):
    """The base of exceptions that end a turn which is no longer needed. They are not failures."""


class Telemetry:
    """A supervisor's counts, and its observer, whose failures must not become a turn's."""

    def __init__(self, log: EventLog) -> None:
        self.outcomes = dict.fromkeys(OUTCOMES, 0)
        self.observer: Observer | None = None
        self._log = log
        self._failed: Observer | None = None

    def tell(self, call: Callable[[Observer], T]) -> T | None:
        return None if self.observer is None else self.guard(call, self.observer)

    def guard(self, call: Callable[..., T], *arguments: object) -> T | None:
        try:
            return call(*arguments)
        except Exception as error:
            if self._failed is not self.observer:  # log once, or every turn would repeat it
                self._failed = self.observer
                self._log.error("telemetry_failed", error)
            return None
