"""Puts every message of a request into one format, and leaves alone those already in it.

A message is translated by reading it into neutral parts and writing those out again. That is
enough for text and media, but a call and its result are two messages, perhaps in two formats,
which must agree on an id that the target accepts and on the tool's name. So all the messages are
read first, results are paired with calls, and only then is anything written.

The output need not be valid yet. The target's own repair runs afterwards, and deals with an
unanswered call or a misplaced result in the same way wherever the message came from.
"""

from dataclasses import dataclass

from actors._history.formats import OPAQUE, neutral
from actors._history.formats.base import EMPTY_QUESTION, Format, Outgoing, Role
from actors._history.formats.call_ids import CallIds
from actors._history.formats.neutral import NO_REFERENT, Note, joined
from actors._history.formats.pairing import Exchange, Pairing, places
from actors._history.parts import Part, Text, ToolCall, ToolResult

_STILL_RUNNING = Text("The tool call is still running, and its result will follow.")


@dataclass(eq=False, repr=False)
class _Reading:
    message: Outgoing
    place: int
    parts: list[Part]
    native: bool  # the message is already in the target's format, and is sent as it came
    unfinished: bool = False  # the next message may be more of the same reply


def translate(request: list[Outgoing], target: Format, ids: CallIds) -> list[Outgoing]:
    readings = _read(request, target)
    _Calls(readings, target, ids).link()
    translated = []
    for reading in readings:
        if reading.native:
            reading.message.form = target
            translated.append(reading.message)
        else:
            translated += _write(reading, target)
    if target.system_first:
        translated.sort(key=lambda message: message.role != "system")
    return translated


def _read(request: list[Outgoing], target: Format) -> list[_Reading]:
    readings: list[_Reading] = []
    last_input = max((i for i, m in enumerate(request) if m.role in ("user", "tool")), default=0)
    place_of = places((message.form, message.role) for message in request)
    for index, message in enumerate(request):
        form, wire, place = message.form, message.wire, place_of[index]
        if form is target or (form is not OPAQUE and target.shares(wire)):
            readings.append(_Reading(message, place, _portable(message), native=True))
        elif not (form.has_lapsed(wire) and index < last_input):
            reading = _Reading(message, place, _portable(message), False, form.splits_replies)
            if readings and _is_one_reply(readings[-1], reading):
                readings[-1].parts += reading.parts
                readings[-1].place = place
                readings[-1].unfinished = True
            else:
                readings.append(reading)
    return readings


def _portable(message: Outgoing) -> list[Part]:
    if message.form is not OPAQUE:
        return list(neutral.portable(message.marks.put_on(message.form.read(message.wire))))
    text = OPAQUE.text(message.wire)
    return [Text(text) if text.strip() else neutral.NO_CONTENT]


def _is_one_reply(first: _Reading, second: _Reading) -> bool:
    """Whether to merge two items, since other formats keep a reply's calls in the same message."""
    if first.native or first.message.role != "assistant" or second.message.role != "assistant":
        return False
    if neutral.only(ToolCall, first.parts):
        return first.unfinished and second.unfinished
    return second.unfinished and bool(neutral.only(ToolCall, second.parts))


class _Calls:
    """Pairs results with calls, and gives each pair an id and a name that the target accepts."""

    def __init__(self, readings: list[_Reading], target: Format, ids: CallIds) -> None:
        self._readings = readings
        self._target = target
        self._pairing: Pairing[ToolCall] = Pairing()
        self._rewritten: set[Exchange[ToolCall]] = set()  # the call or a result is translated
        # Running calls whose results had not come when the dialogue went on.
        self._overdue: set[Exchange[ToolCall]] = set()
        self._ids = ids
        ids.reserve(
            part.id for r in readings if r.native for part in r.parts if isinstance(part, ToolCall)
        )

    def link(self) -> None:
        running: list[tuple[Exchange[ToolCall], _Reading]] = []
        turn_with_reference = None
        for reading in self._readings:
            role, turn = reading.message.role, reading.message.turn
            self._pairing.enter(turn)
            if running and (role == "user" or (role == "assistant" and joined(reading.parts))):
                self._overdue.update(exchange for exchange, _ in running)
                self._promise_results(running)
            if NO_REFERENT in reading.parts:
                turn_with_reference = turn

            linked: list[Part] = []
            for part in reading.parts:
                if isinstance(part, ToolResult):
                    linked += self._answer(part, reading, turn == turn_with_reference)
                    continue
                if isinstance(part, ToolCall):
                    exchange = self._open(part, reading)
                    if part.running:
                        running.append((exchange, reading))
                    part = exchange.call
                linked.append(part)
            reading.parts = linked
        self._promise_results(running)

    def _open(self, call: ToolCall, reading: _Reading) -> Exchange[ToolCall]:
        exchange = self._pairing.call(
            Exchange(call, call.id, call.name, reading.place, call.running)
        )
        acceptable = call.id is not None and self._target.call_id.fullmatch(call.id)
        if not reading.native:
            self._rewritten.add(exchange)
            id = self._ids.choose(call, may_keep=bool(acceptable))
            exchange.call = call._with(id=id, name=self._target.tool_name(call.name))
        elif call.id is not None and call._id_field and not acceptable:
            holder, key = call._id_field
            holder[key] = self._ids.choose(call, may_keep=False)
            exchange.call = call._with(id=holder[key])
        return exchange

    def _answer(self, result: ToolResult, reading: _Reading, after_reference: bool) -> list[Part]:
        """What to send for `result`, if its message is translated."""
        id, name = result.call_id, result.name
        exchange = self._pairing.answer(result, id, name, running=result.running, skip=result._skip)
        if exchange is None:
            # The result has no call here. If the provider holds that call on its side, the result
            # is still worth keeping, as text.
            held = after_reference or (id is None and reading.message.form.splits_replies)
            return _as_words(result) if held else []

        call = exchange.call
        result = result._with(call_id=call.id, name=call.name)
        if not reading.native:
            self._rewritten.add(exchange)
        if exchange in self._rewritten and (len(exchange.results) > 1 or exchange in self._overdue):
            reading.native = False
            return _as_words(result)
        if call.id != exchange.id or exchange in self._rewritten:
            if result._id_field is None:
                reading.native = False
            elif call.id is not None:
                holder, key = result._id_field
                holder[key] = call.id
        return [result]

    def _promise_results(self, running: list[tuple[Exchange[ToolCall], _Reading]]) -> None:
        """Give each running call a "still running" result.

        The target needs a result right after the call, and the repair's "interrupted" would be
        untrue.
        """
        for exchange, reading in running:
            if not exchange.results and not reading.native:
                reading.parts.append(
                    ToolResult(exchange.call.id, exchange.call.name, (_STILL_RUNNING,))
                )
        running.clear()


def _as_words(result: ToolResult) -> list[Part]:
    """Turn a result that cannot be sent beside its call into labelled content, where it arrived."""
    tool = f"the tool {result.name}" if result.name else "a tool"
    return [Note(f"[A result of an earlier call to {tool}:]"), *result.content]


def _write(reading: _Reading, target: Format) -> list[Outgoing]:
    source = reading.message
    results: list[Part] = [
        part._with(content=tuple(piece for piece in part.content if not _is_blank(piece)))
        for part in neutral.only(ToolResult, reading.parts)
    ]
    content = _tidied(
        [part for part in reading.parts if not isinstance(part, ToolResult)], source.role
    )

    role = source.role
    if role == "tool" or (role == "system" and target.system_apart):
        role = "user"
    if source.role == "user" and not content:
        content = [Text(EMPTY_QUESTION)]
    groups: list[tuple[Role, list[Part]]] = [("tool", results), (role, content)]
    if role == "assistant":
        groups.reverse()
    return [
        Outgoing(
            wire,
            target,
            role,
            source.turn,
            source.origin,
            source.index,
            source.pinned,
            translated=True,
        )
        for role, parts in groups
        if parts
        for wire in target.write(role, parts)
    ]


def _tidied(parts: list[Part], role: Role) -> list[Part]:
    """Drop blank text and repeated notes, and join the fragments of an answer's text."""
    tidy: list[Part] = []
    for part in parts:
        last = tidy[-1] if tidy else None
        if role == "assistant" and type(part) is Text and type(last) is Text:
            tidy[-1] = Text(last.text + part.text)  # citations and streams split the text
        elif not _is_blank(part) and not (isinstance(part, Note) and part == last):
            tidy.append(part)
    return tidy


def _is_blank(part: Part) -> bool:
    return isinstance(part, Text) and not part.text.strip()
