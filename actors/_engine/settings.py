"""A supervisor's validated settings. Durations are nanoseconds, and `NEVER` means no limit."""

from collections.abc import AsyncIterable, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from actors._durations import NEVER, Duration, nanoseconds
from actors._engine.eventlog import EventLog
from actors._engine.observer import Telemetry
from actors._engine.timing.clock import Clock
from actors._history.log.commit import Retention
from actors._history.tokens import check_count
from actors._history.windows import Window
from actors.stores._protocol import Store


class _Default:
    """Stands for an argument that was not given, where None has a meaning of its own."""

    def __repr__(self) -> str:
        return "<default>"


DEFAULT: Any = _Default()

# These take a `Turn` and a `SummaryDue`, typed as `Any` because their modules import this one.
Handler = Callable[[Any], Awaitable[object] | AsyncIterable[object]]
Summarizer = Callable[[Any], Awaitable[str]]


@dataclass(frozen=True, slots=True)
class Settings:
    max_conversations: int | None
    max_per_owner: int | None
    lifetime: int
    window: Window
    retention: Retention
    turn_timeout: int
    shutdown_grace: int
    mailbox_size: int
    store: Store
    clock: Clock
    log: EventLog
    telemetry: Telemetry
    on_post: Handler | None
    post_delay: int
    post_retries: tuple[int, ...]
    summarizer: Summarizer | None
    max_backlog: int | None  # None if it was not given: see `conversations/admission.py`

    def __post_init__(self) -> None:
        if not isinstance(self.store, Store):
            raise ValueError("store must be a MemoryStore, a SQLiteStore or a PostgresStore")
        if not isinstance(self.clock, Clock):
            raise ValueError("clock must be an actors.testing.ManualClock")
        for name in "on_post", "summarizer":
            if not (getattr(self, name) is None or callable(getattr(self, name))):
                raise ValueError(f"{name} must be an async function")


def cap(name: str, value: int | None, least: int = 1) -> int | None:
    if value is None:
        return None
    check_count(name, value, least)
    return min(value, NEVER)


def spans(name: str, values: Sequence[Duration]) -> tuple[int, ...]:
    if not isinstance(values, Sequence) or isinstance(values, str | bytes):
        raise ValueError(f"{name} must be a list or a tuple of durations")
    return tuple(nanoseconds(f"each of {name}", value, zero=True) for value in values)


def span(name: str, value: Duration | None, *, zero: bool = False) -> int:
    return NEVER if value is None else nanoseconds(name, value, zero=zero)
