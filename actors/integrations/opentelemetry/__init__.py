"""OpenTelemetry spans and metrics for a supervisor's turns and inbox.

They hold conversations' ids, counts, durations and the names of errors. They never hold text, an
owner, a name, a key or an exception's message.
"""

from collections.abc import Sequence

from actors import Supervisor
from actors._extras import needs_extra

with needs_extra("otel"):
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import Tracer, TracerProvider, get_tracer

from actors.integrations.opentelemetry._metrics import SCOPE, Metrics
from actors.integrations.opentelemetry._turn import ObservedTurn

__all__ = ["instrument"]


def instrument(
    chats: Supervisor,
    *,
    tracer_provider: TracerProvider | None = None,
    meter_provider: MeterProvider | None = None,
) -> None:
    """Record spans and metrics for `chats` from now on, whether or not it is running yet.

    The providers default to OpenTelemetry's global ones, which may be set later. A second call
    replaces the first.
    """
    if not isinstance(chats, Supervisor):
        raise TypeError("chats must be a Supervisor")
    tracer = get_tracer(SCOPE, tracer_provider=tracer_provider)
    chats.observe(_Observer(tracer, Metrics(chats, meter_provider)))


class _Observer:
    def __init__(self, tracer: Tracer, metrics: Metrics) -> None:
        self._tracer, self._metrics = tracer, metrics

    def turn(self, kind: str, conversation_id: str | None) -> ObservedTurn:
        return ObservedTurn(self._tracer, self._metrics, kind, conversation_id)

    def posted(self, outcome: str) -> None:
        self._metrics.posts.add(1, {"actors.post.outcome": outcome})

    def posts_taken(self, seconds_waited: Sequence[float]) -> None:
        for seconds in seconds_waited:
            self._metrics.delay.record(seconds)

    def posts_given_up(self, count: int) -> None:
        self._metrics.unanswered.add(count)
