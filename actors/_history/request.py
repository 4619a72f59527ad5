"""Turns stored messages into a request that a provider accepts: copy, translate, then repair."""

from dataclasses import dataclass

from actors._history.formats import OPAQUE, PROVIDERS
from actors._history.formats.base import Format, Outgoing, kind, parts
from actors._history.formats.translation import translate
from actors._history.message import Message

Turns = list[list[Message]]

# Whether a reply's reasoning is stranded depends on what the other repairs leave after it.
_ORDER_OF_REPAIRS = sorted(PROVIDERS.values(), key=lambda form: form.splits_replies)


@dataclass(frozen=True)
class Renderer:
    target: Format | None  # None sends each message in the form that it came in
    plain: Format  # whose rules a message that is only a role and a text must obey
    keep_thinking: bool

    def render(self, turns: Turns, *, age: int = 0) -> list[Outgoing]:
        """The request for `turns`, oldest first. `age` newer turns come after the last of them."""
        request = [
            self._copy(message, turn=age + len(turns) - 1 - index)
            for index, turn in enumerate(turns)
            for message in turn
        ]
        if self.target is not None:
            return self.target.repair(translate(request, self.target))
        present = {message.form for message in request}
        for form in _ORDER_OF_REPAIRS:
            if form in present:
                request = form.repair(request)
        return request

    def _copy(self, message: Message, turn: int) -> Outgoing:
        wire = message.to_dict()
        form = message._format or self.plain
        if message._format and (self.target or form is not OPAQUE):
            form = message._reader(wire)
        if turn > 0 and not self.keep_thinking and form.thinking and parts(wire):
            wire["content"] = [part for part in parts(wire) if kind(part) not in form.thinking]
        return Outgoing(
            wire, form, message._role, turn, message._body, message._pinned, marks=message._marks()
        )
