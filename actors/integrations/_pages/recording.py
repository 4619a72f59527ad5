"""Runs an answer, and at each commit records the events that it showed in the stored messages.

Two rules keep the page and the store in step. An event that was shown but is in no message goes
into the messages' notes (see `notes.py`). A part that is in a message but was never shown, as after
a bare `turn.add`, is shown now. A message is *filed* once its notes, if it needs any, are written.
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
# The events to keep, besides chunks.
_KEPT = (*CONTENT, "model.discard", "page.asked", "page.approved")
_NOT_KEPT = ("tool-input-delta", "abort", "error")


class Recording:
    """Records a turn's events. `earlier` are those of the answer that it continues, if any."""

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
        self._filed_through = max(messages, default=-1)  # the last position that has been filed
        # The answer's messages that have been filed so far, by position.
        self._filed = _answer_at_the_end(messages) if earlier else {}
        self._earlier = list(earlier)
        self._events: list[Json] = []  # the events since the last commit
        # The pieces of the last event's text, while that text is still growing.
        self._pieces: list[str] = []
        self._relayed_calls: list[Json] = []  # the events of those that the open relay has shown
        self._trailing: list[Json] | None = None  # see `_add_after`
        self._order = Order(call_id_of(e) for e in self._earlier if e["type"].startswith("tool"))
        # The `text-delta` chunk whose text is about to be yielded in its place.
        self._standing_for: Json | None = None
        # Text that was added to the turn already, which the next chunks may only be showing.
        self._added_first = ""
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
        """Yield a `text-delta` as its text, since a turn stores only text that is a `str`.

        `on_event` then swaps the chunk back in for the page.
        """
        if chunk["type"] == "text-start":
            unshown = self._matching(self._events).unshown
            self._added_first = "".join(event["text"] for event in unshown if event["type"] == TEXT)
        if chunk["type"] != "text-delta":
            return chunk
        self._order.check(chunk)  # check before the turn stores the text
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
            # A chunk that was published, and not yielded, has not been validated yet.
            event = as_chunk(event)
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
        """Make the event that gives a call's approval a random id, which is stored with the call.

        The call's own id would not do: if its turn rolls back, a model may give that id to another
        call, which a late click would then approve. A hash of the arguments would also identify the
        call, but would let a client guess arguments that are hidden from it.
        """
        asked = {"type": "page.asked", "toolCallId": call_id, "approvalId": secrets.token_hex(12)}
        self._keep(asked)
        return asked

    def _follows_the_unshown(self, event: Json) -> bool:
        """Whether stored parts that have not been shown must be shown before this event.

        That is false for most chunks, since an answer may add a call and then yield its own chunk.
        """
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
            event = dict(event)
            self._relayed_calls.append(event)
        elif kind in ("model.start", "model.end", "model.discard"):
            # A retry may make the same call again, and must not be taken for the discarded one.
            for call in self._relayed_calls if kind == "model.discard" else ():
                call["discarded"] = True
            self._relayed_calls = []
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
        """Remove and return half a surrogate pair from the end of the text, as the turn does.

        The other half may come with the next piece.
        """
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
        """The items of the `new` messages, whose indexes follow those of `_last_step`."""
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
        # Reading `open_calls` adds an error result to a call with broken arguments. Recording must
        # not cause that, so it does not read them in that case.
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
            return False  # an empty answer must not replace the old one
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
        """Whether a system message took the id that the page was told the answer would have."""
        added = (m for p, m in self._turn.by_position().items() if p > self._filed_through)
        return next(added).role == "system"

    def _add_after(self, events: list[Json]) -> None:
        """Record events on the last filed message, when no message was added since the commit."""
        position = max(self._filed)
        if self._trailing is None:  # that message is from an earlier turn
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
    """Merge each run of text or reasoning into one event, however it was split."""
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
