"""Decides which call each result answers, by one rule for every format.

Ids alone cannot decide it: some models reuse them, and Gemini's are optional. So a result answers
the nearest message that has a matching call still unanswered, and the first such call in it.
A call stops waiting when its turn ends, unless it is *running*: marked by its provider as one
whose results may come turns later.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from actors._history.formats.base import Format, Outgoing, Wire
from actors._history.parts import ToolCall, ToolResult

T = TypeVar("T")


@dataclass(eq=False, repr=False)
class Exchange(Generic[T]):
    """One call and the results found for it so far."""

    call: T
    id: str | None
    name: str | None
    place: int  # calls that were made together share a place, and later ones have a higher one
    running: bool = False
    results: list[Any] = field(default_factory=list)


class Pairing(Generic[T]):
    """Tell it of each message's turn, calls and results, in the order of the history."""

    def __init__(self) -> None:
        self._waiting: list[Exchange[T]] = []
        self._turn = 0

    def enter(self, turn: int) -> None:
        if turn != self._turn:
            self._turn = turn
            self._waiting = [exchange for exchange in self._waiting if exchange.running]

    def call(self, exchange: Exchange[T]) -> Exchange[T]:
        self._waiting.append(exchange)
        return exchange

    def waiting_for(self, id: str | None, name: str | None = None) -> Exchange[T] | None:
        matches = [exchange for exchange in self._waiting if _matches(exchange, id, name)]
        return max(matches, key=lambda match: match.place, default=None)

    def answer(
        self, result: object, id: str | None, name: str | None = None, *, running: bool = False
    ) -> Exchange[T] | None:
        """File `result` under its call, if it has one. With `running`, that call stays open."""
        exchange = self.waiting_for(id, name)
        if exchange is None:
            return None
        exchange.results.append(result)
        exchange.running = running
        if not running:
            self._waiting.remove(exchange)
        return exchange


def _matches(exchange: Exchange[T], id: str | None, name: str | None) -> bool:
    if id is not None and exchange.id is not None:
        return id == exchange.id
    return name is not None and name == exchange.name


def gather_results(
    request: list[Outgoing],
    form: Format,
    key: str,
    read: Callable[[Wire], ToolCall | ToolResult | None],
    interrupted: Callable[[Exchange[Wire]], Wire],
    *,
    in_order_of_calls: bool = False,
) -> list[Outgoing]:
    """Put the first result of every call at the head of the message right after that call.

    It is for a format whose calls and results are blocks in a list under `key`, which `read` reads.
    A running call's later results stay where they came, and a result with no call is left out.
    """
    pairing: Pairing[Wire] = Pairing()
    calls: dict[int, list[Exchange[Wire]]] = {}  # by the place of their message
    answered: dict[int, list[Exchange[Wire]]] = {}  # the same, in the order of their results
    carriers: set[int] = set()  # the places of the messages that held results
    for place, message in enumerate(request):
        pairing.enter(message.turn)
        if message.form is not form or not isinstance(message.wire.get(key), list):
            continue
        later, rest = [], []
        for part in message.wire[key]:
            tool = read(part)
            if isinstance(tool, ToolCall):
                opened = pairing.call(Exchange(part, tool.id, tool.name, place))
                calls.setdefault(place, []).append(opened)
            if not isinstance(tool, ToolResult):
                rest.append(part)
                continue
            carriers.add(place)
            exchange = pairing.answer(part, tool.call_id, tool.name, running=tool.running)
            if exchange and len(exchange.results) > 1:
                later.append(part)
            elif exchange:
                answered.setdefault(exchange.place, []).append(exchange)
        message.wire[key] = later + rest

    repaired = []
    for place, message in enumerate(request):
        if place not in carriers or message.wire[key]:
            repaired.append(message)
        if place not in calls:
            continue
        exchanges = calls[place]
        if not in_order_of_calls:
            exchanges = answered.get(place, []) + [e for e in exchanges if not e.results]
        results = [e.results[0] if e.results else interrupted(e) for e in exchanges]
        if place + 1 in carriers:
            request[place + 1].wire[key][:0] = results
        else:
            repaired.append(message.beside({"role": "user", key: results}, "tool"))
    return repaired
