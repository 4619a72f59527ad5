"""The event with which a page's reply begins. It says that the question, or the decisions, are in
the store, and has all that a reader on any worker needs to make sense of the rest."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from actors import Reply
from actors.integrations._pages.chat import Json

_TYPE = "page.start"


class Header(NamedTuple):
    id: str  # of the page's message
    question_id: str | None  # the stored one
    replaces: bool = False  # an earlier answer to that question
    # If the reply goes on with an answer: its events so far, and then the decisions' results.
    earlier: Sequence[Json] = ()
    decided: Sequence[Json] = ()

    def as_event(self) -> Json:
        return {"type": _TYPE, **self._asdict()}

    @staticmethod
    def from_event(event: Any) -> "Header | None":
        if not (isinstance(event, dict) and event.get("type") == _TYPE):
            return None
        return Header(*[event[name] for name in Header._fields])

    @staticmethod
    async def of(reply: Reply) -> "Header | None":
        """Waits for it. None for a reply that ends first, or that no page has started."""
        async for event in reply.events():
            match event.data:
                case {"type": "tool.result" | "tool.approved"}:  # the turn's decisions come first
                    continue
            return Header.from_event(event.data)
        return None
