"""Matches the messages of one commit with the events that showed them, and writes their notes.

An answer both streams events and stores messages, and the two can differ in order, in how text is
split, and in white space. Each stored part is looked for among the events. A part that is found
becomes a reference in the notes (see `notes.py`), and one that is not is listed in `unshown`. An
event that matches no part is kept whole, so a reload can always replay every event.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from actors.integrations._pages.chat import Json
from actors.integrations._pages.notes import CONTENT, call_id_of, content_for
from actors.integrations._pages.stored import TEXT, Item

_SHOWN_BY = {  # the kinds of event that can show each kind of stored part
    TEXT: (TEXT, "text-delta"),
    "model.reasoning": ("model.reasoning", "reasoning-delta"),
    "model.source": ("model.source", "source-url"),
    "model.file": ("model.file", "file"),
    "tool.call": ("tool.call", "tool-input-available", "tool-input-error"),
    "tool.result": (
        "tool.result",
        "tool-output-available",
        "tool-output-error",
        "tool-output-denied",
    ),
}
_WORDS = re.compile(r"\S+")


class _Slice(NamedTuple):
    """Some characters of an event's text that a stored part has too."""

    start: int
    stop: int
    item: Item
    offset: int  # in the part's text


class Matching:
    def __init__(
        self, items: Sequence[Item], events: Sequence[Json], earlier: Sequence[Json]
    ) -> None:
        """`earlier` are the answer's previous events. A part that they showed counts as shown."""
        self._events, self._earlier = events, earlier
        # Parts that one event showed whole, by that event's index.
        self._whole: dict[int, Item] = {}
        self._slices: dict[int, list[_Slice]] = {}
        self._ids: dict[Item, str] = {}  # the id under which each call was shown
        missing = {item for kind in (TEXT, "model.reasoning") for item in self._texts(kind, items)}
        for item in items:
            if item.event["type"] not in (TEXT, "model.reasoning") and not self._find(item):
                missing.add(item)
        self.unshown = [self._event_of(item) for item in items if item in missing]

    def notes(self, first: int) -> dict[int, list[Json]]:
        """Return the notes for each message, by its index.

        An event that matches no part goes with the message that was shown last, or else with the
        message `first`. An event about a call goes with that call's message.
        """
        notes: dict[int, list[Json]] = {}
        homes = {id: item.message for item, id in self._ids.items()}
        home, count = first, 0
        for index, event in enumerate(self._events):
            for note, item in self._notes_for(index, event):
                home = item.message if item else home
                is_about_a_call = item is None and "toolCallId" in event
                place = homes.get(event["toolCallId"], home) if is_about_a_call else home
                notes.setdefault(place, []).append({"n": count, **note})
                count += 1
        return notes

    def _notes_for(self, index: int, event: Json) -> list[tuple[Json, Item | None]]:
        field, item = CONTENT.get(event["type"]), self._whole.get(index)
        bare = {name: value for name, value in event.items() if name != field}
        if item and field and event[field] == content_for(event["type"], item):
            return [({"event": bare, "part": item.part}, item)]
        if field is None or index not in self._slices:
            return [({"event": event}, item)]

        notes: list[tuple[Json, Item | None]] = []
        text, done = event[field], 0
        for start, stop, item, offset in self._slices[index]:
            if start > done:
                notes.append(({"event": bare | {field: text[done:start]}}, None))
            span = [offset, offset + stop - start]
            notes.append(({"event": bare, "part": item.part, "span": span}, item))
            done = stop
        return notes + [({"event": bare | {field: text[done:]}}, None)] * (done < len(text))

    # Calls, results, sources and files.

    def _event_of(self, item: Item) -> Json:
        return item.event | {"id": self._ids[item.call]} if item.call in self._ids else item.event

    def _find(self, item: Item) -> bool:
        wanted = self._event_of(item)
        free = [(i, event) for i, event in enumerate(self._events) if i not in self._whole]
        scored = [(_likeness(wanted, event), -index) for index, event in free]
        likeness, index = max(scored, default=(0, 0))
        if not likeness:
            return any(_likeness(wanted, event) == _SAME for event in self._earlier)
        self._whole[-index] = item
        if wanted["type"] == "tool.call":
            self._ids[item] = call_id_of(self._events[-index])
        return True

    # Text and reasoning.

    def _texts(self, kind: str, items: Sequence[Item]) -> list[Item]:
        """Find the parts of this kind in the streamed text, and return those that are not there.

        White space is ignored, since an SDK's message may replace the streamed text and differ in
        it.
        """
        indexes = [i for i, event in enumerate(self._events) if event["type"] in _SHOWN_BY[kind]]
        texts = [_text_of(self._events[index]) for index in indexes]
        streamed, starts = "".join(texts), [0, *accumulate(map(len, texts))]
        missing, cursor = [], 0
        for item in items:
            if item.event["type"] != kind:
                continue
            runs = _runs(item.event["text"], streamed, cursor)
            if not runs and _squeezed(item.event["text"]) not in self._all_text(kind):
                missing.append(item)
            for start, stop, offset in runs:
                while start < stop:  # a run may cross from one event into the next
                    which = bisect_right(starts, start) - 1
                    end, base = min(stop, starts[which + 1]), starts[which]
                    found = _Slice(start - base, end - base, item, offset)
                    self._slices.setdefault(indexes[which], []).append(found)
                    start, offset = end, offset + end - start
                cursor = stop
        return missing

    def _all_text(self, kind: str) -> str:
        events = (e for e in (*self._earlier, *self._events) if e["type"] in _SHOWN_BY[kind])
        return _squeezed("".join(map(_text_of, events)))


_SAME = 3


def _likeness(wanted: Json, event: Json) -> int:
    """Score how surely `event` showed the part whose event is `wanted`, from 0 to `_SAME`."""
    kind = wanted["type"]
    if event["type"] not in _SHOWN_BY[kind] or event.get("preliminary") or event.get("discarded"):
        return 0
    if kind == "tool.result":
        return _SAME if call_id_of(event) == wanted["id"] else 0
    if kind != "tool.call":
        return _SAME if event["url"] == wanted["url"] else 0
    # The id is not enough, since a turn renames a call whose id is missing or was used before.
    call = event.get("toolName", event.get("name")), event.get("input", event.get("arguments"))
    by_content = 2 if call == (wanted["name"], wanted["arguments"]) else 0
    return by_content + (1 if call_id_of(event) == wanted["id"] else 0)


def _runs(stored: str, streamed: str, cursor: int) -> list[tuple[int, int, int]]:
    """Find `stored` in `streamed`, from `cursor` on, ignoring white space.

    Returns the runs that match exactly, each as its start and stop in `streamed` and its start in
    `stored`. The list is empty if the text is not found.
    """
    if streamed.startswith(stored, cursor):
        return [(cursor, cursor + len(stored), 0)]
    wanted, rest = _squeezed(stored), streamed[cursor:]
    found = _squeezed(rest).find(wanted)
    if found < 0 or not wanted:
        return []
    places = [cursor + index for index, letter in enumerate(rest) if not letter.isspace()]
    offsets = (index for word in _WORDS.finditer(stored) for index in range(*word.span()))
    runs: list[tuple[int, int, int]] = []
    for place, offset in zip(places[found:], offsets, strict=False):
        if runs:
            start, stop, first = runs[-1]
            if streamed[stop:place] == stored[first + stop - start : offset]:
                runs[-1] = start, place + 1, first
                continue
        runs.append((place, place + 1, offset))
    return runs


def _text_of(event: Json) -> str:
    return str(event[CONTENT[event["type"]]])


def _squeezed(text: str) -> str:
    return "".join(text.split())
