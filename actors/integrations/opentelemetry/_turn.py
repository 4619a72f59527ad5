"""The spans and measurements of one turn.

Spans are started and ended by hand. OpenTelemetry's own `with` blocks would record an exception's
message, which may quote a prompt.
"""

from collections.abc import Callable
from contextvars import Token
from time import perf_counter

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.metrics import Histogram
from opentelemetry.trace import INVALID_SPAN, Link, Span, StatusCode, Tracer

import actors
from actors import AlreadyCommitted, TurnAborted
from actors.integrations.opentelemetry._guard import Guard
from actors.integrations.opentelemetry._metrics import Metrics
from actors.integrations.opentelemetry._nesting import is_plain_async_with

_SPAN_NAMES = {"enter": "actors.wait", "save": "actors.save", "commit": "actors.commit"}


class ObservedTurn:
    def __init__(
        self, tracer: Tracer, metrics: Metrics, guard: Guard, kind: str, conversation_id: str | None
    ) -> None:
        self._tracer, self._metrics, self._guard = tracer, metrics, guard
        self._token: Token[Context] | None = None
        self._began = perf_counter()
        self._labels: dict[str, str] = {"actors.turn.kind": kind}
        self._attributes = dict(self._labels)
        if conversation_id is not None:
            self._attributes["gen_ai.conversation.id"] = conversation_id
        self._span = self._start_turn(kind)

    def waiting(self, step: str) -> Callable[[BaseException | None], None]:
        name = _SPAN_NAMES[step]
        histogram = self._metrics.wait if step == "enter" else self._metrics.commit
        span = INVALID_SPAN if self._span is INVALID_SPAN else self._start_span(name, self._span)
        began = perf_counter()

        def done(failure: BaseException | None) -> None:
            self._measure(histogram, began, self._labels)
            self._end_span(span, failure)

        return done

    def entered(self) -> None:
        with self._guard:
            if self._span is not INVALID_SPAN and is_plain_async_with():
                self._token = context.attach(trace.set_span_in_context(self._span))

    def ended(self, outcome: str, cause: BaseException | None) -> None:
        if self._token is not None:
            with self._guard:
                context.detach(self._token)

        labels = self._labels | {"actors.turn.outcome": outcome}
        if outcome in ("refused", "failed"):  # a body's errors could be of too many types
            labels["error.type"] = _type_of(cause)
        self._measure(self._metrics.duration, self._began, labels)
        with self._guard:
            self._metrics.turns.add(1, labels)
        with self._guard:
            self._span.set_attribute("actors.turn.outcome", outcome)
        self._end_span(self._span, cause)

    def _start_turn(self, kind: str) -> Span:
        if kind == "turn":
            return self._start_span("actors.turn", trace.get_current_span())
        # These outlive whatever began them, so each has a trace of its own. A reply's task has its
        # request's context. A handler's has only that in which the supervisor was entered.
        request = trace.get_current_span().get_span_context()
        links = (Link(request),) if kind == "reply" and request.is_valid else ()
        return self._start_span("actors.turn", INVALID_SPAN, links)

    def _start_span(self, name: str, parent: Span, links: tuple[Link, ...] = ()) -> Span:
        with self._guard:
            under = trace.set_span_in_context(parent)
            return self._tracer.start_span(name, under, attributes=self._attributes, links=links)
        return INVALID_SPAN

    def _end_span(self, span: Span, error: BaseException | None) -> None:
        if span.is_recording():
            with self._guard:
                if _is_fault(error):
                    span.set_attribute("error.type", _type_of(error))
                    span.set_status(StatusCode.ERROR)
                span.end()

    def _measure(self, histogram: Histogram, began: float, labels: dict[str, str]) -> None:
        with self._guard:
            # The context lets an exemplar lead from a slow bucket to this turn's trace.
            histogram.record(perf_counter() - began, labels, trace.set_span_in_context(self._span))


def _type_of(error: BaseException | None) -> str:
    """With its module, since many have an `Error`. Python's own and ours need none."""
    kind = type(error)
    is_known = kind.__module__ == "builtins" or getattr(actors, kind.__name__, None) is kind
    return kind.__name__ if is_known else f"{kind.__module__}.{kind.__qualname__}"


def _is_fault(error: BaseException | None) -> bool:
    """A cancellation, a stop and a retry of finished work are all what someone asked for."""
    if isinstance(error, TurnAborted):
        return error.reason != "stopped"
    return isinstance(error, Exception) and not isinstance(error, AlreadyCommitted)
