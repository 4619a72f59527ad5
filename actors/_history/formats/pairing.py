"""Decides which call each result answers, by one rule for every format.

Ids alone cannot decide it: some models reuse them, and Gemini's are optional. So a result answers
the nearest message that has a matching call still unanswered, and the first such call in it.
A call stops waiting when its turn ends, unless it is *running*: marked by its provider as one
whose results may come turns later.

Results may be added in any order, so that rule can pick the wrong call. Such a result is stored
with a *skip*: how many matching calls to pass over. Say that Gemini calls `f` twice, with no ids,
and the first call waits for a person. The second call's result comes first, with a skip of 1. The
first call's result needs none, since by then only that call is unanswered.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from actors._history.formats.base import Format, Outgoing, Role, Wire
from actors._history.parts import ToolCall, ToolResult

T = TypeVar("T")


@dataclass(eq=False, repr=False)
class Exchange(Generic[T]):
    """One call and the results found for it so far."""

    call: T
    id: str | None
    name: str | None
    # From `places`. Calls that were made together have the same place, and later calls a higher
    # one.
    place: int
    running: bool = False
    results: list[Any] = field(default_factory=list)


class Pairing(Generic[T]):
    """Pairs results with calls.

    For each message in order, call `enter` with its turn, then `call` or `answer` for its parts.
    """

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

    def unanswered(self) -> list[Exchange[T]]:
        """The calls that a result could still answer, oldest first. Running ones are among them."""
        return list(self._waiting)

    def skip_for(self, exchange: Exchange[T]) -> int:
        """The `skip` with which a result that is added next answers `exchange`.

        First tell it of all the messages so far, giving each stored result's own `_skip` to
        `answer`. Take each message's place from `places`, and not from its index: Responses
        and Gemini spread one reply's calls over several messages, and prompts count them as one.
        Raises `ValueError` if `exchange` is not among the `unanswered`.
        """
        return self._candidates(exchange.id, exchange.name).index(exchange)

    def waiting_for(
        self, id: str | None, name: str | None = None, *, skip: int = 0
    ) -> Exchange[T] | None:
        """The call that a result with this id or name answers. Too large a `skip` is ignored."""
        candidates = self._candidates(id, name)
        if not candidates:
            return None
        return candidates[skip if skip < len(candidates) else 0]

    def _candidates(self, id: str | None, name: str | None) -> list[Exchange[T]]:
        """The matching calls. Those that have the result's id, or lack one as it does, go ahead of
        those that match only by name. Then the nearest place goes first.

        A translation can merge two places, so a `skip` must not depend on calls of another form.
        """
        matches = [exchange for exchange in self._waiting if _matches(exchange, id, name)]
        return sorted(matches, key=lambda match: (match.id != id, -match.place))

    def answer(
        self,
        result: object,
        id: str | None,
        name: str | None = None,
        *,
        running: bool = False,
        skip: int = 0,
    ) -> Exchange[T] | None:
        """File `result` under its call, if it has one. With `running`, that call stays open."""
        exchange = self.waiting_for(id, name, skip=skip)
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


def places(messages: Iterable[tuple[Format | None, Role]]) -> list[int]:
    """Number the messages, given their formats and roles. One reply's pieces share a number."""
    found: list[int] = []
    first_piece = None  # the index where the current run of assistant messages began
    for index, (form, role) in enumerate(messages):
        if role != "assistant":
            first_piece = None
        if role == "assistant" and form is not None and form.splits_calls:
            first_piece = index if first_piece is None else first_piece
            found.append(first_piece)
        else:
            found.append(index)
    return found


def have_distinct_ids(exchanges: list[Exchange[T]]) -> bool:
    """Whether the calls' ids all differ. If not, a provider can pair results only by order."""
    return len({exchange.id for exchange in exchanges}) == len(exchanges)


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
    calls: dict[int, list[Exchange[Wire]]] = {}  # by the index of their message
    answered: dict[Exchange[Wire], int] = {}  # with the order in which their results came
    carriers: set[int] = set()  # the indexes of the messages that held results
    place_of = places((message.form, message.role) for message in request)
    for index, message in enumerate(request):
        pairing.enter(message.turn)
        if message.form is not form or not isinstance(message.wire.get(key), list):
            continue
        later, rest = [], []
        for part in message.wire[key]:
            tool = read(part)
            if isinstance(tool, ToolCall):
                opened = pairing.call(Exchange(part, tool.id, tool.name, place_of[index]))
                calls.setdefault(index, []).append(opened)
            if not isinstance(tool, ToolResult):
                rest.append(part)
                continue
            carriers.add(index)
            exchange = pairing.answer(
                part, tool.call_id, tool.name, running=tool.running, skip=message.marks.skip
            )
            if exchange and len(exchange.results) > 1:
                later.append(part)
            elif exchange:
                answered[exchange] = len(answered)
        message.wire[key] = later + rest

    repaired = []
    for index, message in enumerate(request):
        if index not in carriers or message.wire[key]:
            repaired.append(message)
        if index not in calls:
            continue
        exchanges = calls[index]
        if not in_order_of_calls and have_distinct_ids(exchanges):
            exchanges = sorted(exchanges, key=lambda e: answered.get(e, len(answered)))
        results = [e.results[0] if e.results else interrupted(e) for e in exchanges]
        if index + 1 in carriers:
            request[index + 1].wire[key][:0] = results
        else:
            repaired.append(message.beside({"role": "user", key: results}, "tool"))
    return repaired
