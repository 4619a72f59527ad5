"""Turns stored messages into a request that a provider accepts: copy, translate, then repair."""

from dataclasses import dataclass, replace
from itertools import zip_longest

from actors._history.formats import CHAT, OPAQUE, PROVIDERS
from actors._history.formats.base import Format, Outgoing
from actors._history.formats.call_ids import CallIds
from actors._history.formats.translation import translate
from actors._history.message import Message
from actors._history.parts import Text

Turns = list[list[Message]]

LATE_RESULT = "[An earlier tool call has now ended. Any result is shown above, after the call.]"

# Responses is repaired last. It drops reasoning that no output follows, and the other formats'
# repairs can change what follows.
_ORDER_OF_REPAIRS = sorted(PROVIDERS.values(), key=lambda form: form.splits_replies)


@dataclass(frozen=True)
class Renderer:
    target: Format | None  # None sends each message in the form that it came in
    plain: Format  # the format whose rules apply to a message that is only a role and a text
    keep_thinking: bool

    def render(self, turns: Turns, *, age: int = 0, ids: CallIds | None = None) -> list[Outgoing]:
        """The request for `turns`, oldest first. `age` newer turns come after the last of them."""
        request = self._repaired(self._copies(turns, age), ids)
        if gaps := _gaps(request, [message for turn in turns for message in turn], age):
            # Render again from the start, since some repairs depend on what follows a message.
            request = self._repaired(_with_notes(self._copies(turns, age), gaps))
        return request

    def _copies(self, turns: Turns, age: int) -> list[Outgoing]:
        copies: list[Outgoing] = []
        for number, turn in enumerate(turns):
            for message in turn:
                copies.append(self._copy(message, age + len(turns) - 1 - number, len(copies)))
        return copies

    def _repaired(self, request: list[Outgoing], ids: CallIds | None = None) -> list[Outgoing]:
        if self.target is not None:
            return self.target.repair(translate(request, self.target, ids or CallIds()))
        present = {message.form for message in request}
        for form in _ORDER_OF_REPAIRS:
            if form in present:
                request = form.repair(request)
        return request

    def _copy(self, message: Message, turn: int, index: int) -> Outgoing:
        wire = message.to_dict()
        form = message._format or self.plain
        if message._format and (self.target or form is not OPAQUE):
            form = message._reader(wire)
        if message._format and not self.keep_thinking:
            form.drop_thinking(wire, in_newest_turn=turn == 0)
        role, pinned, marks = message._role, message._pinned, message._marks()
        return Outgoing(
            wire,
            form,
            role,
            turn,
            message._body,
            index,
            pinned,
            marks=marks,
            redacted=message._is_redacted(),
        )


def _gaps(request: list[Outgoing], stored: list[Message], age: int) -> dict[int, Format]:
    """Find where a repair moved a late result away. Maps its index to the format for a note.

    A result can come long after its call: call, "I have asked a manager.", result. A repair moves
    it up to the call, and the request then ends with the assistant's text, which providers take for
    an answer to continue, or refuse. So a user's note goes where the result was. It stays once the
    model has answered, since thinking and caches are bound to all that came before them.
    """
    gaps: dict[int, Format] = {}
    if not any(message._role == "tool" for message in stored):
        return gaps
    dialogue = [message for message in request if message.role != "system"]
    turn_with_result = None
    for message, following in zip_longest(dialogue, dialogue[1:]):
        if message.role == "tool":
            turn_with_result = message.turn
        if message.role != "assistant":
            continue
        if following is None and age == 0:
            end = len(stored)
        elif following and following.role == "assistant" and message.turn == turn_with_result:
            end = following.index
        else:
            continue
        if results := [i for i in range(message.index, end) if stored[i]._role == "tool"]:
            gaps[results[-1]] = CHAT if message.form is OPAQUE else message.form
    return gaps


def _with_notes(copies: list[Outgoing], gaps: dict[int, Format]) -> list[Outgoing]:
    request = []
    for message in copies:
        request.append(message)
        if form := gaps.get(message.index):
            [note] = form.write("user", [Text(LATE_RESULT)])
            request.append(replace(message.beside(note, "user"), form=form))
    return request
