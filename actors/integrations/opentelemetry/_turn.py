"""The spans and measurements of one turn.

Spans are started and ended by hand. OpenTelemetry's own `with` blocks would record an exception's
message, which may quote a prompt.

The supervisor catches whatever a broken processor or sampler raises here. Each method is ordered so
that the turn is still counted if tracing fails, and its span still ends if the metrics fail.
"""

from collections.abc import Callable
from contextvars import Token
from functools import partial
from time import perf_counter

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, Link, Span, StatusCode, Tracer

import actors
from actors import AlreadyCommitted, TurnAborted
from actors.integrations.opentelemetry._metrics import Metrics
from actors.integrations.opentelemetry._nesting import is_plain_async_with

_SPAN_NAMES = {"enter": "actors.wait", "save": "actors.save", "commit": "actors.commit"}


class ObservedTurn:
    def __init__(self, tracer: Tracer, metrics: Metrics, kind: str, id: str | None) -> None:
        self._metrics, self._kind = metrics, kind
        # The span starts at the first wait, because a failure in this constructor would leave the
        # turn uncounted.
        self._span: Span = INVALID_SPAN
        self._token: Token[Context] | None = None
        self._began = perf_counter()
        self._labels = {"actors.turn.kind": kind}
        attributes = self._labels | ({"gen_ai.conversation.id": id} if id else {})
        self._start_span = partial(tracer.start_span, attributes=attributes)

    def waiting(self, step: str) -> Callable[[BaseException | None], None]:
        if step == "enter":
            self._span = self._start_turn()
        histogram = self._metrics.wait if step == "enter" else self._metrics.commit
        is_traced = self._span is not INVALID_SPAN
        span = self._start_span(_SPAN_NAMES[step], self._context()) if is_traced else INVALID_SPAN
        began = perf_counter()

        def done(failure: BaseException | None) -> None:
            try:
                histogram.record(perf_counter() - began, self._labels, self._context())
            finally:
                _end(span, failure)

        return done

    def entered(self) -> None:
        if self._span is not INVALID_SPAN and is_plain_async_with():
            self._token = context.attach(self._context())

    def ended(self, outcome: str, cause: BaseException | None) -> None:
        if self._token is not None:
            context.detach(self._token)
        labels = self._labels | {"actors.turn.outcome": outcome}
        # A body's own errors have too many types to use as a label.
        if outcome in ("refused", "failed"):
            labels["error.type"] = _type_of(cause)
        try:
            self._metrics.turns.add(1, labels)
            self._metrics.duration.record(perf_counter() - self._began, labels, self._context())
        finally:
            self._span.set_attribute("actors.turn.outcome", outcome)
            _end(self._span, cause)

    def _start_turn(self) -> Span:
        if self._kind == "turn":
            return self._start_span("actors.turn")
        # Replies and handlers outlive whatever began them, so each has a trace of its own. A
        # reply's task has its request's context, and links to it. A handler's task has only the
        # context in which the supervisor was entered.
        request = trace.get_current_span().get_span_context()
        links = [Link(request)] if self._kind == "reply" and request.is_valid else []
        return self._start_span("actors.turn", trace.set_span_in_context(INVALID_SPAN), links=links)

    def _context(self) -> Context:
        """The span's context. On a measurement, it lets an exemplar link to this turn's trace."""
        return trace.set_span_in_context(self._span)


def _end(span: Span, error: BaseException | None) -> None:
    if _is_fault(error):
        span.set_attribute("error.type", _type_of(error))
        span.set_status(StatusCode.ERROR)
    span.end()


def _type_of(error: BaseException | None) -> str:
    """The error's type name, with its module unless it is Python's own or this library's."""
    kind = type(error)
    is_known = kind.__module__ == "builtins" or getattr(actors, kind.__name__, None) is kind
    return kind.__name__ if is_known else f"{kind.__module__}.{kind.__qualname__}"


def _is_fault(error: BaseException | None) -> bool:
    """Whether to mark the span as failed. A cancellation, a stop or a repeated key is not."""
    if isinstance(error, TurnAborted):
        return error.reason != "stopped"
    return isinstance(error, Exception) and not isinstance(error, AlreadyCommitted)
