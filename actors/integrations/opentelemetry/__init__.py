"""OpenTelemetry spans and metrics for a supervisor's turns and inbox.

They hold conversations' ids, counts, durations and the names of errors. They never hold text, an
owner, a name, a key or an exception's message.
"""

from actors import Supervisor
from actors.integrations._extras import needs_extra

with needs_extra("otel"):
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider

from actors.integrations.opentelemetry._observer import Observer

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
    chats.observe(Observer(chats, tracer_provider, meter_provider))
