"""Hears from one supervisor's engine of each turn and each post."""

from collections.abc import Sequence

from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider, get_tracer

from actors import Supervisor
from actors.integrations.opentelemetry._guard import Guard
from actors.integrations.opentelemetry._metrics import SCOPE, Metrics
from actors.integrations.opentelemetry._nesting import is_plain_async_with
from actors.integrations.opentelemetry._turn import ObservedTurn


class Observer:
    def __init__(
        self, chats: Supervisor, tracers: TracerProvider | None, meters: MeterProvider | None
    ) -> None:
        self._tracer = get_tracer(SCOPE, tracer_provider=tracers)
        self._metrics = Metrics(chats, meters)
        self._guard = Guard(chats)

    def turn(self, kind: str, conversation_id: str | None) -> ObservedTurn:
        nests = False
        with self._guard:
            nests = is_plain_async_with()
        return ObservedTurn(self._tracer, self._metrics, self._guard, kind, conversation_id, nests)

    def posted(self, outcome: str) -> None:
        with self._guard:
            self._metrics.posts.add(1, {"actors.post.outcome": outcome})

    def posts_taken(self, seconds_waited: Sequence[float]) -> None:
        for seconds in seconds_waited:
            with self._guard:
                self._metrics.delay.record(seconds)

    def posts_given_up(self, count: int) -> None:
        with self._guard:
            self._metrics.unanswered.add(count)
