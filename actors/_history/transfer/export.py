"""A conversation as one JSON-ready dict. docs/reference/export.md describes the form."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from actors._durations import as_datetime
from actors._history.formats import OPAQUE
from actors._history.log import entries, metadata
from actors._history.log.dialogue import WHOLE
from actors._history.log.entries import IN_TRANSCRIPT, KIND, PINNED, POSITION, SYSTEMS, TIME, Entry
from actors._history.log.posts import Post
from actors._history.log.state import State
from actors._history.log.timers import Timer
from actors._history.log.usage import UNUSED
from actors._history.message import Message
from actors._history.transfer.work import PER_MESSAGE, Work, work_for

VERSION = 1


class Export:
    """Builds an export. Exhaust `write_messages`, which lets the caller pause, then call `data`."""

    def __init__(
        self, state: State, log: Sequence[Entry], posts: Sequence[Post], timers: Sequence[Timer]
    ) -> None:
        self._posts, self._timers = posts, timers
        self._state = state
        self._transcript = {entry[POSITION]: entry for entry in log if entry[IN_TRANSCRIPT]}
        self._positions = sorted(self._transcript)
        # What lies between the summary and the window, if that is not simply the branch.
        stored = {entry[POSITION]: entry for entry in log}
        window_only = state.details.dialogue.window_only
        spans = () if state.details.dialogue == WHOLE else state.evicted()
        ahead = (stored.get(p) for low, high in spans for p in range(low, high + 1))
        self._earlier = [
            e
            for e in ahead
            if e and e[KIND] != PINNED and (e[IN_TRANSCRIPT] or e[POSITION] in window_only)
        ]
        self._items: list[dict[str, Any]] = []
        self._waiting: list[dict[str, Any]] = []

    def write_messages(self) -> Work:
        window_only = [
            entry
            for entry in (*self._earlier, *self._state.window.entries)
            if not entry[IN_TRANSCRIPT]
        ]
        for entry in sorted([*self._transcript.values(), *window_only]):
            self._items.append(self._item(entry))
            yield work_for(entry)
        for post in self._posts:
            self._waiting.append({"messages": [_content(message) for message in post.messages]})
            yield sum(PER_MESSAGE + len(message._body) for message in post.messages)

    def data(self, name: bytes | None, created: int, updated: int) -> dict[str, Any]:
        state = self._state
        leaf = self._at_or_above(state.outline.leaf(state.next_position))
        data = {
            "version": VERSION,
            "name": None if name is None else name.decode(),
            "metadata": metadata.parsed(state.metadata),
            "created_at": _iso(created),
            "updated_at": _iso(updated),
            "messages": self._items,
            "current": leaf and self._id(leaf),
            "remembered": [self._id(entry) for entry in state.window.entries],
            "evicted": state.details.cut,
            "summary": self._summary(),
            "posts": self._waiting,
        }
        if state.details.dialogue != WHOLE and (self._earlier or state.details.cut):
            data["earlier"] = [self._id(entry) for entry in self._earlier]
        if self._timers:
            data["timers"] = [{"key": t.key, "due_at": _iso(t.due_at)} for t in self._timers]
        if state.details.usage != UNUSED:
            data["usage"] = state.details.usage._asdict()
        return data

    def _summary(self) -> dict[str, Any] | None:
        if self._state.summary is None:
            return None
        through, text = self._state.summary
        last = self._at_or_above(through)  # without a transcript, the covered messages are gone
        return {"text": text, "last_id": last and self._id(last)}

    def _item(self, entry: Entry) -> dict[str, Any]:
        [message] = entries.messages_of([entry], self._state.id)
        item: dict[str, Any] = {"id": message.id}
        if entry[IN_TRANSCRIPT]:
            parent = self._at_or_above(self._state.outline.parent(entry[POSITION]))
            item["parent_id"] = parent and self._id(parent)
            in_force, inherited = self._system_ids(entry), self._system_ids(parent)
            if in_force is not None and (message.role == "system" or in_force != inherited):
                item["system_ids"] = in_force
        else:
            item["in_transcript"] = False
        item["created_at"] = _iso(entry[TIME] or 0)
        if message._joined:
            item["joined"] = True
        deferrals = self._state.details.waiting.deferrals
        if numbers := [each.number for each in deferrals if each.position == entry[POSITION]]:
            item["calls_not_run"] = numbers
        return item | _content(message)

    def _system_ids(self, entry: Entry | None) -> list[str] | None:
        """The ids of the system messages in force at `entry`. None if storage format 1 wrote it."""
        if entry is None:
            return []
        if (systems := entry[SYSTEMS]) is None:
            return None
        positions = [p for p in map(int, systems.split()) if p <= entry[POSITION]]
        return [self._id(self._transcript[p]) for p in positions if p in self._transcript]

    def _id(self, entry: Entry) -> str:
        return entries.id_of(self._state.id, entry)

    def _at_or_above(self, position: int) -> Entry | None:
        """The message at this position, or if that is a hole the nearest ancestor that is not."""
        while run := self._state.outline.run_at(position):
            index = bisect_right(self._positions, position) - 1
            if index >= 0 and self._positions[index] >= run.first:
                return self._transcript[self._positions[index]]
            position = run.parent
        return None


def _content(message: Message) -> dict[str, Any]:
    content: dict[str, Any] = {"message": message.to_dict(), "metadata": message.metadata}
    if message._format is OPAQUE:
        content["opaque_role"] = message.role
    return content


def _iso(time: int) -> str:
    return as_datetime(time).isoformat()
