"""Renders each step of a long tool loop once, however many prompts the turn builds.

An agent builds a prompt after every step, and each prompt is the last one and a little more. If
each were translated and repaired from the start, a run would take quadratic time. So the request is
rendered in pieces, and the pieces are kept until the turn ends:

    older turns, question, call, result | call, result | a user's message | call, call, results
    '---------- the opening ------------' '----------------------- steps -----------------------'

The result is exactly what `Renderer.render` gives for the whole. A repair looks beyond one message
for only three reasons: to pair calls with results, to move system messages, and to fix a request
that ends with an assistant's message. A piece counts as a step only if it is *self-contained*,
which means that none of those reasons applies to it. Any other piece becomes part of the opening,
along with everything before it and the next step that has results.

One thing does link the steps: no two translated calls may share an id. So the steps are rendered in
order, with one `CallIds`. A budget can change the opening, and the steps are rendered again only if
that frees or takes an id that they considered.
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

_OPENINGS_KEPT = 4  # a budget tries a few different openings for each prompt
# Matched against the first letters of a piece's roles: any assistant messages, and then either tool
# results or one user message.
_SHAPE_OF_A_STEP = re.compile("a*(t+|u)")
_QUESTION = Message.user("?")  # a placeholder that precedes a step while it is rendered alone

_contents_of = attrgetter("_role", "_body", "_format", "_metadata")


@dataclass(slots=True, eq=False, repr=False)
class _Step:
    length: int
    # the ids chosen for the step's calls, once it has been rendered
    choices: list[str] | None = None
    # The rendered step, keyed by its messages' bodies, since a budget may replace a result with a
    # note.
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
        # None until a self-contained piece with results has ended the opening.
        self._steps: list[_Step] | None = None
        self._ids = CallIds()
        self._is_usable = False

    def update(self, newest_turn: Sequence[Message]) -> None:
        contents: list[object] = list(map(_contents_of, newest_turn))
        if contents[: len(self._seen)] != self._seen:  # the turn has been edited, so start again
            self._seen, self._steps = [], None
        end = len(self._seen)
        for piece in _pieces(newest_turn[end:]):
            is_step = _is_self_contained(piece)
            if not is_step and end + len(piece) == len(contents):
                break  # the last piece may still become a step, once its results arrive
            end += len(piece)
            if not is_step:
                self._steps = None
            elif self._steps is not None:
                self._steps.append(_Step(len(piece)))
            elif piece[-1]._role == "tool":
                self._steps, self._ids = [], CallIds()
        self._seen, self._is_usable = contents[:end], end == len(contents)

    def render(self, turns: Turns, *, age: int = 0) -> Sequence[Sendable]:
        """Like `Renderer.render`, but reusing the pieces that were rendered before.

        The last turn must be the one given to `update`, or that turn with some results shortened.
        """
        is_newest = self._is_usable and not age
        request = self._in_pieces(turns, self._steps) if is_newest and self._steps else None
        return self._renderer.render(turns, age=age) if request is None else request

    def _in_pieces(self, turns: Turns, steps: list[_Step]) -> list[Rendered] | None:
        """Join the opening and the steps. Returns None if the request must be rendered whole."""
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
        # A translated call must not use the id of an untranslated one, even of a later one.
        # Rendering in order cannot foresee that, so a clash falls back to rendering the whole
        # request.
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
        """Render a piece to be cached.

        Returns None if a repair dropped the piece's last message, or if the piece has an audio
        clip, whose rendering changes when the clip expires.
        """
        request = self._renderer.render(turns, ids=ids)
        has_its_ending = bool(request) and request[-1].role == turns[-1][-1]._role
        if not has_its_ending or any(message.wire.get("audio") for message in request):
            return None
        return [Rendered(message) for message in request]


def _pieces(messages: Sequence[Message]) -> Iterator[Sequence[Message]]:
    """Split the messages after each user's message and after each run of results."""
    start = 0
    for end, message in enumerate(messages, 1):
        if end == len(messages) or (
            message._role in ("user", "tool") and messages[end]._role != "tool"
        ):
            yield messages[start:end]
            start = end


def _is_self_contained(piece: Sequence[Message]) -> bool:
    """Whether each call in the piece has one plain result in it, and nothing refers outside it."""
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
