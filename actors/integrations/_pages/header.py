"""The first event of a reply that a page has started.

It signals that the question, or the decisions, are in the store. It also holds what a reader on any
worker needs to interpret the later events.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from actors import Reply
from actors.integrations._pages.chat import Json

_TYPE = "page.start"


class Header(NamedTuple):
    id: str  # the id of the answer on the page
    question_id: str | None  # the question's stored id
    replaces: bool = False  # whether it replaces an earlier answer to that question
    # If the reply continues an answer, these are that answer's events so far, and the results that
    # the decisions gave.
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
        """Wait for a reply's header. Returns None if it ends first, or no page started it."""
        async for event in reply.events():
            match event.data:
                case {"type": "tool.result" | "tool.approved"}:  # the turn's decisions come first
                    continue
            return Header.from_event(event.data)
        return None
