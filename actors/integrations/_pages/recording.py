"""Runs an answer, and at each commit files what it has shown under the messages that it stores.

Two things keep the page and the store in step. What was shown and is in no message goes into the
messages' notes. What is in a message and was never shown, as after a bare `turn.add`, is shown now.
"""

import inspect
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing
from typing import Any

from actors import Message, ToolCall, Turn
from actors.integrations._pages.chat import SHOWN, SHOWN_AFTER, Json
from actors.integrations._pages.chunks import AnswerReportedError, Order, as_chunk, is_chunk, mended
from actors.integrations._pages.matching import Matching
from actors.integrations._pages.narrator import Narrator
from actors.integrations._pages.notes import CONTENT, call_id_of
from actors.integrations._pages.stored import TEXT, Item, items_in
from actors.integrations._pages.visibility import HIDDEN, Visibility

Answer = Callable[[Turn], AsyncGenerator[object, None] | Awaitable[object]]

_PIECES = (TEXT, "model.reasoning", "text-delta", "reasoning-delta")
_KEPT = (
    *CONTENT,
    "model.discard",
    "page.asked",
    "page.approved",
)  # of the events that are not chunks
_NOT_KEPT = ("tool-input-delta", "abort", "error")


class Recording:
    """Records the turn from now on. `earlier` are the events of the answer that it goes on with."""

    def __init__(
        self,
        turn: Turn,
        show: Visibility,
        *,
        earlier: Sequence[Json] = (),
        replaces_an_answer: bool = False,
    ) -> None:
        self._turn, self._show, self._replaces_an_answer = turn, show, replaces_an_answer
        self._first_id = self._looked_at = turn.next_id
        messages = turn.by_position()
        self._filed_through = max(messages, default=-1)  # the last position that has its notes
        self._filed = _answer_at_the_end(messages) if earlier else {}  # so far, by position
        self._earlier = list(earlier)
        self._events: list[Json] = []  # since the last commit
        self._pieces: list[str] = []  # the text of the last of them, while that goes on
        self._trailing: list[Json] | None = None  # see `_add_after`
        self._order = Order(call_id_of(e) for e in self._earlier if e["type"].startswith("tool"))
        self._standing_for: Json | None = None  # the chunk whose text is about to be yielded
        self._added_first = ""  # text that is in the turn, and that chunks may be about to show
        turn.record(self)

    async def run(self, answer: Answer) -> AsyncGenerator[object, None]:
        if inspect.isawaitable(answering := answer(self._turn)):
            await answering
            return
        async with aclosing(answering) as items:
            async for item in items:
                if isinstance(item, str):
                    yield item
                elif chunk := as_chunk(item):
                    yield self._to_yield(chunk)
                    if chunk["type"] == "error":
                        raise AnswerReportedError

    def _to_yield(self, chunk: Json) -> object:
        """A turn stores only text that is yielded as a `str`. `on_event` puts the chunk back."""
        if chunk["type"] == "text-start":
            unshown = self._matching(self._events).unshown
            self._added_first = "".join(event["text"] for event in unshown if event["type"] == TEXT)
        if chunk["type"] != "text-delta":
            return chunk
        self._order.check(chunk)  # before the turn has its text
        if self._added_first.startswith(chunk["delta"]):
            self._added_first = self._added_first.removeprefix(chunk["delta"])
            return chunk
        self._standing_for = chunk
        return chunk["delta"]

    # What the turn calls.

    def on_event(self, event: Any) -> Iterable[object]:
        if self._standing_for is not None:
            event, self._standing_for = self._standing_for, None
        elif is_chunk(event):
            event = as_chunk(event)  # for those that were published, and not yielded
        noted = {"type": TEXT, "text": event} if isinstance(event, str) else event
        if not isinstance(noted, dict) or event == "":
            return (event,)

        first: list[object] = []
        if self._looked_at != self._turn.next_id and self._follows_the_unshown(noted):
            first = self._show_the_unshown(ahead_of=[noted] if noted["type"] in CONTENT else [])
        if is_chunk(noted):
            self._order.check(noted)
        self._keep(noted)
        if noted.get("type") == "tool.waiting" and noted["waiting_for"] == "approval":
            return (*first, event, self._name_the_approval(noted["id"]))
        return (*first, event)

    def on_commit(self, occasion: str) -> Iterable[object]:
        unshown = self._show_the_unshown()
        held_back = self._half_an_emoji() if occasion == "save" else []
        new = self._new_messages()
        if not (new or self._filed):
            if occasion == "save" or not self._is_worth_an_empty_answer(occasion):
                self._events += held_back
                return unshown
            self._turn.add(Message.assistant(""))
            new = self._new_messages()
        events = [_storable(event) for event in self._events]
        if new:
            self._file(new, events)
        elif events:
            self._add_after(events)
        self._earlier += events
        self._events = held_back
        return unshown

    def _name_the_approval(self, call_id: str) -> Json:
        """A call's id is free again if its turn rolls back, and a model may then give it to another
        call. So a page is asked under a random id, which is stored with this very call. A hash of
        the arguments would bind it too, but would let a client guess those that are hidden."""
        asked = {"type": "page.asked", "toolCallId": call_id, "approvalId": secrets.token_hex(12)}
        self._keep(asked)
        return asked

    def _follows_the_unshown(self, event: Json) -> bool:
        """An answer may add a call and then yield its chunk, so most chunks do not."""
        kind = str(event.get("type"))
        if kind.startswith("tool-output-"):
            return event["toolCallId"] not in self._order.calls
        return kind in (TEXT, "model.start", "tool.result", "tool.waiting")

    # Keeping events.

    def _keep(self, event: Json) -> None:
        kind = event.get("type")
        if kind in _PIECES:
            self._keep_piece(event, CONTENT[event["type"]])
            return
        if kind in ("start", "finish"):
            if "messageMetadata" not in event:
                return
            event = {"type": "message-metadata", "messageMetadata": event["messageMetadata"]}
        elif kind == "tool.call":
            self._order.calls.add(event["id"])
        elif kind == "tool.result" and event["output"] is None:
            event = event | {"output": HIDDEN}
        if kind in _NOT_KEPT or event.get("transient") or not (kind in _KEPT or is_chunk(event)):
            return
        self._join_pieces()
        if event["type"].startswith("data-") and "id" in event:  # the page updates it in place
            for index, other in enumerate(self._events):
                if (other["type"], other.get("id")) == (kind, event["id"]):
                    self._events[index] = other | {"data": event["data"]}
                    return
        self._events.append(event)

    def _keep_piece(self, event: Json, field: str) -> None:
        last = self._events[-1] if self._events else {}
        if last | {field: event[field]} != event or field not in last:
            self._join_pieces()
            self._events.append(dict(event))
        elif not self._pieces:
            self._pieces.append(last[field])
        self._pieces.append(event[field])

    def _join_pieces(self) -> None:
        if self._pieces:
            last = self._events[-1]
            last[CONTENT[last["type"]]], self._pieces = "".join(self._pieces), []

    def _half_an_emoji(self) -> list[Json]:
        """Take it off the end, as the turn does, since its other half may yet come."""
        last = self._events[-1] if self._events else {}
        if last.get("type") != TEXT or not "\ud800" <= last["text"][-1:] <= "\udbff":
            return []
        last["text"], half = last["text"][:-1], last["text"][-1]
        return [{"type": TEXT, "text": half}]

    # Matching them with messages.

    def _new_messages(self) -> dict[int, Message]:
        messages = self._turn.by_position().items()
        return {p: m for p, m in messages if p > self._filed_through and _is_answer(m)}

    def _items(self, new: Iterable[Message], unanswered: Sequence[ToolCall] = ()) -> list[Item]:
        """Of these messages, which have the indexes that follow those of `_last_step`."""
        before = self._last_step()
        items = items_in([*before, *new], unanswered)
        return [item for item in items if item.message >= len(before)]

    def _last_step(self) -> list[Message]:
        """The filed messages whose calls a new result may answer."""
        step: list[Message] = []
        for message in reversed(self._filed.values()):
            if message.role == "tool" and step and step[-1].role == "assistant":
                break
            step.append(message)
        return step[::-1]

    def _matching(self, events: Iterable[Json], unanswered: Sequence[ToolCall] = ()) -> Matching:
        self._join_pieces()
        items = self._items(self._new_messages().values(), unanswered)
        return Matching(items, [_storable(event) for event in events], self._earlier)

    def _show_the_unshown(self, ahead_of: Sequence[Json] = ()) -> list[object]:
        turn = self._turn
        self._looked_at = turn.next_id
        unshown = self._matching([*self._events, *ahead_of]).unshown
        calls = [event for event in unshown if event["type"] == "tool.call"]
        # Reading `open_calls` gives a call with broken arguments its result, which is not our job.
        if calls and not any("invalid_json" in call["arguments"] for call in calls):
            unanswered = (*turn.open_calls, *turn.awaiting)
            unshown = self._matching([*self._events, *ahead_of], unanswered).unshown
        for event in unshown:
            self._keep(event)
        self._join_pieces()
        return [event["text"] if event["type"] == TEXT else event for event in unshown]

    # Filing them.

    def _is_worth_an_empty_answer(self, occasion: str) -> bool:
        if occasion == "interrupt" and self._replaces_an_answer:
            return False  # never trade an answer for nothing
        narrator = Narrator(self._show)
        narrator.tell(self._events)
        return narrator.has_content

    def _file(self, new: dict[int, Message], events: list[Json]) -> None:
        items, first = self._items(new.values()), len(self._last_step())
        is_renamed = not self._filed and self._has_given_the_id_away()
        if is_renamed or _joined([item.event for item in items]) != _joined(events):
            notes = Matching(items, events, self._earlier).notes(first)
            for index, position in enumerate(new, first):
                shown = {"commit": min(new), "events": notes.get(index, [])}
                if is_renamed and index == first:
                    shown["id"] = self._first_id
                self._turn.annotate(position, {SHOWN: shown})
        self._filed |= new
        self._filed_through, self._trailing = max(new), []

    def _has_given_the_id_away(self) -> bool:
        """Whether a system message has the id that the page was told the answer would have."""
        added = (m for p, m in self._turn.by_position().items() if p > self._filed_through)
        return next(added).role == "system"

    def _add_after(self, events: list[Json]) -> None:
        """Nothing was added since the last commit, so they go with the last message before it."""
        position = max(self._filed)
        if self._trailing is None:  # that is an earlier turn's
            self._trailing = self._filed[position].metadata.get(SHOWN_AFTER) or []
        self._trailing += events
        self._turn.annotate(position, {SHOWN_AFTER: self._trailing})


def _is_answer(message: Message) -> bool:
    return message.role in ("assistant", "tool")


def _answer_at_the_end(messages: dict[int, Message]) -> dict[int, Message]:
    found = []
    for position, message in reversed(messages.items()):
        if message.role == "user":
            break
        if _is_answer(message):
            found.append((position, message))
    return dict(reversed(found))


def _storable(event: Json) -> Json:
    if event["type"] not in _PIECES:
        return event
    field = CONTENT[event["type"]]
    return event | {field: mended(event[field])}


def _joined(events: Iterable[Json]) -> list[Json]:
    """With each run of text as one event, however it was split."""
    found: list[Json] = []
    for event in events:
        if (
            event["type"] in (TEXT, "model.reasoning")
            and found
            and found[-1]["type"] == event["type"]
        ):
            event = event | {"text": found.pop()["text"] + event["text"]}
        found.append(event)
    return found
