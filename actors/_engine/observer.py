"""What the engine tells a telemetry integration, if there is one. No method may raise."""

from collections.abc import Awaitable, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Literal, Protocol

from actors._runtime import Waiter

if TYPE_CHECKING:
    from actors._engine.turns.state import TurnState

# Who runs the body: the caller of `turn` or `run`, the task of a `start`, or that of `on_post`.
TurnKind = Literal["turn", "reply", "inbox"]


class TurnObserver(Protocol):
    """Follows one turn, from when it is asked for."""

    def entered(self) -> None: ...

    def saving(self, waiter: Waiter) -> Awaitable[Exception | None]:
        """Await `waiter`, whose result is the save's failure or None, and return that."""

    def committing(self) -> None:
        """The body is over, and its caller waits for the actor."""

    def ended(
        self, state: "TurnState", body_error: BaseException | None, error: BaseException | None
    ) -> None:
        """Always the last call. `error` is what cut short the entering or the leaving."""


class Observer(Protocol):
    def turn(self, kind: TurnKind, unchecked_id: object, frame: FrameType | None) -> TurnObserver:
        """`frame` is that of `__aenter__`, and tells what sort of code is entering the turn."""

    def posted(self, outcome: str) -> None: ...

    def posts_taken(self, seconds_waited: Sequence[float]) -> None:
        """These posts are going to `on_post` for the first time."""

    def posts_given_up(self, count: int) -> None: ...
