"""The metric instruments. Their attributes must take few values, so none is a conversation's id."""

import threading
from collections.abc import Callable
from weakref import WeakKeyDictionary

from opentelemetry import metrics
from opentelemetry.metrics import CallbackOptions, Histogram, MeterProvider, Observation

from actors import Supervisor

SCOPE = "actors"
_Combine = Callable[[list[float]], float]

# OpenTelemetry's default buckets suit milliseconds. These reach from a commit to an agent's run.
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 600)

# A meter keeps only the first callback for a gauge's name, and keeps it for ever. So a callback
# holds no supervisor, and looks here for all the supervisors that report to its provider. None
# stands for the global provider.
_providers: WeakKeyDictionary[Supervisor, MeterProvider | None] = WeakKeyDictionary()
_providers_lock = threading.Lock()  # callbacks run in the exporter's thread


class Metrics:
    def __init__(self, chats: Supervisor, provider: MeterProvider | None) -> None:
        self._provider = provider
        self._meter = meter = metrics.get_meter(SCOPE, meter_provider=provider)
        with _providers_lock:
            _providers[chats] = provider

        self.turns = meter.create_counter("actors.turns", "{turn}", "Turns, by how they ended")
        self.duration = self._seconds("actors.turn.duration", "From asking for a turn to its end")
        self.wait = self._seconds("actors.turn.wait.duration", "The wait to enter a turn")
        self.commit = self._seconds("actors.turn.commit.duration", "The wait for a commit or save")
        self.posts = meter.create_counter("actors.inbox.posts", "{post}", "Posts, by outcome")
        self.delay = self._seconds("actors.inbox.delay", "From a post to its first handler")
        self.unanswered = meter.create_counter(
            "actors.inbox.unanswered", "{post}", "Posts that the handler failed to answer"
        )
        self._gauge("actors.turns.open", "{turn}", "Turns that are running", "open_turns")
        self._gauge("actors.requests.waiting", "{request}", "Requests behind another", "waiting")
        self._gauge("actors.store.backlog", "s", "How far the store is behind", "backlog", max)

    def _seconds(self, name: str, description: str) -> Histogram:
        return self._meter.create_histogram(
            name, "s", description, explicit_bucket_boundaries_advisory=_SECONDS
        )

    def _gauge(
        self, name: str, unit: str, description: str, field: str, combine: _Combine = sum
    ) -> None:
        """Create a gauge that reports one field of `Stats`, combined over the supervisors."""

        def observe(_: CallbackOptions) -> list[Observation]:
            values = [getattr(chats.stats(), field) for chats in _reporting_to(self._provider)]
            return [Observation(combine(values or [0]))]

        self._meter.create_observable_gauge(name, [observe], unit, description)


def _reporting_to(provider: MeterProvider | None) -> list[Supervisor]:
    default = metrics.get_meter_provider()
    with _providers_lock:
        return [
            chats for chats, its in _providers.items() if (its or default) is (provider or default)
        ]
