"""Renders each step of a long tool loop once, however many prompts the turn builds.

An agent builds a prompt after every step, and each prompt is the last one and a little more. If
each were translated and repaired from the start, a run would take quadratic time. So the request is
rendered in pieces, and the pieces are kept until the turn ends:

    older turns, question, call, result | call, result | a user's message | call, call, results
    '---------- the opening ------------' '----------------------- steps -----------------------'

The result is exactly what `Renderer.render` gives for the whole. That is because repairs reach from
one message to another only to pair calls with results, to move system messages, and to mend a
request that ends with the model's words. A piece is a step only if it gives them no such reason:
it is self-contained. Whatever is not joins the opening, along with all that came before it and the
next step that has results.

Steps have one more thing in common: no two translated calls may share an id. So they are rendered
in order, with one `CallIds`. A budget can change the opening, and they are rendered again only if
that frees or takes an id that they have tried.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from actors._history.formats.base import Rendered, Sendable
from actors._history.formats.call_ids import CallIds, SameIds
from actors._history.formats.pairing import Exchange, Pairing
from actors._history.message import Message
from actors._history.parts import Data, ToolCall, ToolResult
from actors._history.request import Renderer, Turns

_OPENINGS_KEPT = 4  # a budget tries a few for each prompt
_SHAPE_OF_A_STEP = re.compile("a*(t+|u)")  # in the first letters of its messages' roles
_QUESTION = Message.user("?")  # goes ahead of a step while that is rendered alone

_contents_of = attrgetter("_role", "_body", "_format", "_metadata")


@dataclass(slots=True, eq=False, repr=False)
class _Step:
    length: int
    choices: list[str] | None = None  # of its calls' ids, once it has been rendered
    # By its messages' bodies, since a budget may put a note in the place of a result.
    versions: dict[tuple[str, ...], list[Rendered]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, repr=False)
class _Opening:
    request: list[Rendered]
    given: set[str | None]
    taken: set[str | None]


class StepRenderer:
    """Call `update` once for each prompt, and then `render` as often as a budget needs."""

    def __init__(self, renderer: Renderer) -> None:
        self._renderer = renderer
        self._openings: dict[object, _Opening] = {}
        self._seen: list[object] = []  # the newest turn, as far as it has been cut into pieces
        self._steps: list[_Step] | None = None  # None until a step can end the opening
        self._ids = CallIds()
        self._is_usable = False

    def update(self, newest_turn: Sequence[Message]) -> None:
        contents: list[object] = list(map(_contents_of, newest_turn))
        if contents[: len(self._seen)] != self._seen:  # it has been edited
            self._seen, self._steps = [], None
        end = len(self._seen)
        for piece in _pieces(newest_turn[end:]):
            is_step = _is_self_contained(piece)
            if not is_step and end + len(piece) == len(contents):
                break  # it may only be unfinished
            end += len(piece)
            if not is_step:
                self._steps = None
            elif self._steps is not None:
                self._steps.append(_Step(len(piece)))
            elif piece[-1]._role == "tool":
                self._steps, self._ids = [], CallIds()
        self._seen, self._is_usable = contents[:end], end == len(contents)

    def render(self, turns: Turns, *, age: int = 0) -> Sequence[Sendable]:
        """As `Renderer.render`. The last turn may differ from `update`'s only in its results."""
        is_newest = self._is_usable and not age
        request = self._in_pieces(turns, self._steps) if is_newest and self._steps else None
        return self._renderer.render(turns, age=age) if request is None else request

    def _in_pieces(self, turns: Turns, steps: list[_Step]) -> list[Rendered] | None:
        """None if it has to be rendered whole after all."""
        *older, newest = turns
        start = len(newest) - sum([step.length for step in steps])
        opening = self._opening([*older, newest[:start]])
        if opening is None:
            return None
        if not self._ids.tried.isdisjoint(opening.taken ^ self._ids.earlier):
            steps[:], self._ids = [_Step(step.length) for step in steps], CallIds()
        self._ids.earlier = opening.taken

        request, bodies = [*opening.request], tuple([message._body for message in newest])
        for step in steps:
            end = start + step.length
            rendered = step.versions.get(bodies[start:end]) or self._step(step, newest[start:end])
            if rendered is None:
                return None
            request += rendered
            start = end
        # A translated call gives way to a native one with its id, even if that one comes later.
        native = self._ids.native
        has_clash = not (native.isdisjoint(self._ids.given) and native.isdisjoint(opening.given))
        return None if has_clash else request

    def _opening(self, turns: Turns) -> _Opening | None:
        key = tuple(tuple(map(_contents_of, turn)) for turn in turns)
        opening = self._openings.pop(key, None)
        if opening is None:
            ids = CallIds()
            if (request := self._rendered(turns, ids)) is None:
                return None
            opening = _Opening(request, ids.given, ids.given | ids.native)
        self._openings[key] = opening
        if len(self._openings) > _OPENINGS_KEPT:
            del self._openings[next(iter(self._openings))]
        return opening

    def _step(self, step: _Step, messages: list[Message]) -> list[Rendered] | None:
        ids = self._ids if step.choices is None else SameIds(step.choices)
        chosen_before = len(ids.choices)
        request = self._rendered([[_QUESTION, *messages]], ids)
        if step.choices is None:
            step.choices = ids.choices[chosen_before:]
        if request is None:
            return None
        step.versions[tuple(message._body for message in messages)] = request[1:]
        return request[1:]

    def _rendered(self, turns: Turns, ids: CallIds) -> list[Rendered] | None:
        """None if it cannot be kept: a repair has dropped its ending, or a clip in it expires."""
        request = self._renderer.render(turns, ids=ids)
        if request[-1].role != turns[-1][-1]._role or any(m.wire.get("audio") for m in request):
            return None
        return [Rendered(message) for message in request]


def _pieces(messages: Sequence[Message]) -> Iterator[Sequence[Message]]:
    """Cut after each user's message and each run of results."""
    start = 0
    for end, message in enumerate(messages, 1):
        if end == len(messages) or (
            message._role in ("user", "tool") and messages[end]._role != "tool"
        ):
            yield messages[start:end]
            start = end


def _is_self_contained(piece: Sequence[Message]) -> bool:
    """Whether its calls and results pair off in the plainest way, and it refers to nothing else."""
    if not _SHAPE_OF_A_STEP.fullmatch("".join(message._role[0] for message in piece)):
        return False
    pairing: Pairing[Message] = Pairing()
    for message in piece:
        if '"tool_id"' in message._body:  # Anthropic's mark on a call that a server's code made
            return False
        for part in message.parts:
            if isinstance(part, Data) or getattr(part, "running", False):
                return False
            if isinstance(part, ToolCall):
                pairing.call(Exchange(message, part.id, part.name, place=0))
            elif isinstance(part, ToolResult):
                exchange = pairing.answer(part, part.call_id, part.name)
                if exchange is None or part._skip or not _in_one_form(exchange.call, message):
                    return False
    return not pairing.unanswered()


def _in_one_form(calling: Message, answering: Message) -> bool:
    return calling._reader(calling.to_dict()) is answering._reader(answering.to_dict())
