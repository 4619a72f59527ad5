"""Reads the form that `export.py` writes, or as little of it as someone's old tables can give.

Every error is an `InvalidMessage` that names the place, such as `messages[3].parent_id`, and
never quotes a value.
"""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from actors._errors import InvalidMessage
from actors._history.log.commit import Retention
from actors._history.log.entries import (
    KIND,
    POSITION,
    QUESTION,
    SAID,
    Entry,
    entry_of,
)
from actors._history.log.export import VERSION
from actors._history.log.fields import Item, item_of, metadata_at, refuse, time_at
from actors._history.log.instructions import Instructions
from actors._history.log.outline import ROOT, UNBRANCHED, Outline
from actors._history.log.remembered import Remembered

MOST_MESSAGES = 200_000
MOST_CHARACTERS = 256 * 2**20
_MOST_IN_FORCE = 1000


@dataclass(frozen=True)
class Contents:
    """What a conversation is created with. A time that is None is the time of creation."""

    metadata: str | None
    created: int | None = None
    updated: int | None = None
    entries: Sequence[Entry] = ()
    outline: Outline = UNBRANCHED
    window: Remembered = field(default_factory=lambda: Remembered.of(()))
    intact_from: int = 0
    cut: bool = False


class Restoration:
    """Exhaust `read_messages`, which lets the caller pause, and then call `contents`."""

    def __init__(self, data: object, retention: Retention, now: int) -> None:
        if not isinstance(data, Mapping):
            raise InvalidMessage(f"the data must be a dict, not {type(data).__name__}")
        version = data.get("version", VERSION)
        if type(version) is not int or version < 1:
            refuse("version", "must be a whole number, from 1")
        if version > VERSION:
            refuse(
                "version", f"is newer than this release's {VERSION}; upgrade conversation-actors"
            )
        if not isinstance(data.get("messages"), list | tuple):
            refuse("messages", "must be a list" if "messages" in data else "is missing")
        if len(data["messages"]) > MOST_MESSAGES:
            refuse("messages", f"has more than {MOST_MESSAGES:,}")
        self.name = data.get("name")
        self._data: Mapping[str, Any] = data
        self._retention, self._now = retention, now
        self._items: list[Item] = []
        self._indexes: dict[str, int] = {}  # by id

    def read_messages(self) -> Iterator[None]:
        size = 0
        for index, value in enumerate(self._data["messages"]):
            item = item_of(value, f"messages[{index}]")
            size += len(item.message._body) + len(item.message._metadata or "")
            if size > MOST_CHARACTERS:
                refuse(f"messages[{index}]", "takes the conversation past 256 MiB")
            if item.id is not None and self._indexes.setdefault(item.id, index) != index:
                refuse(
                    f"messages[{index}].id", f"repeats that of messages[{self._indexes[item.id]}]"
                )
            self._items.append(item)
            yield

    def contents(self) -> Contents:
        parents = self._parents()
        order = _parents_first(parents)  # the index of the message at each position
        positions = {index: position for position, index in enumerate(order)}
        above = [ROOT if parents[index] is None else positions[parents[index]] for index in order]
        entries, instructions = self._entries(order, above)

        said = [entry[POSITION] for entry in entries if entry[SAID]]
        head = said[-1] if said else ROOT
        if "current" in self._data:
            index = self._said_index(self._data["current"], "current")
            head = ROOT if index is None else positions[index]
        outline = Outline.of(entries, above, head)
        path = [entries[p] for low, high in outline.path_to(head) for p in range(low, high + 1)]

        if self._data.get("remembered") is not None:
            window = Remembered.of(self._remembered(entries, positions, outline))
        else:
            in_force = instructions[head].in_force if path else ()
            dialogue = [e for e in path if e[KIND] not in self._retention.window._instructions]
            window = Remembered.of(sorted([*dialogue, *in_force]))
        overflow = self._retention.window._overflow(window)
        window = window.without(overflow)
        self._check_nothing_is_lost(entries, order, window)

        dates = [item.time for item in self._items if item.time is not None]
        created = time_at(self._data.get("created_at"), "created_at")
        updated = time_at(self._data.get("updated_at"), "updated_at")
        return Contents(
            metadata_at(self._data.get("metadata"), "metadata"),
            min(dates, default=None) if created is None else created,
            max(dates, default=None) if updated is None else updated,
            entries,
            outline,
            window,
            _intact_from(path, window),
            bool(overflow) or self._data.get("evicted") is True,
        )

    def _parents(self) -> list[Any]:
        """For each message, the index of its parent or None."""
        parents: list[int | None] = []
        previous = None
        for index, item in enumerate(self._items):
            if not item.said:
                parents.append(None)
                continue
            place = f"messages[{index}].parent_id"
            parents.append(self._said_index(item.parent_id, place) if item.has_parent else previous)
            previous = index
        return parents

    def _index(self, id: object, place: str) -> int:
        index = self._indexes.get(str(id)) if type(id) in (str, int) else None
        if index is None:
            refuse(place, "is not the id of any message here")
        return index

    def _said_index(self, id: object, place: str) -> int | None:
        index = None if id is None else self._index(id, place)
        if index is not None and not self._items[index].said:
            refuse(place, "names a message that is not in the transcript")
        return index

    def _entries(
        self, order: list[int], above: list[int]
    ) -> tuple[list[Entry], list[Instructions]]:
        entries: list[Entry] = []
        instructions: list[Instructions] = []
        for position, index in enumerate(order):
            item, parent = self._items[index], above[position]
            time = self._now if item.time is None else item.time
            entry = entry_of(item.message, position, item.said, time, item.id)
            inherited = Instructions() if parent == ROOT else instructions[parent]
            instructions.append(inherited.after(entry, self._retention.window._instructions))
            if len(instructions[-1].group) > _MOST_IN_FORCE:
                refuse(
                    f"messages[{index}]", f"makes over {_MOST_IN_FORCE:,} system messages at once"
                )
            systems = " ".join([str(e[POSITION]) for e in instructions[-1].in_force])
            entries.append(entry_of(item.message, position, item.said, time, item.id, systems))
        return entries, instructions

    def _remembered(
        self, entries: list[Entry], positions: dict[int, int], outline: Outline
    ) -> list[Entry]:
        if not isinstance(self._data["remembered"], list | tuple):
            refuse("remembered", "must be a list of ids")
        found: dict[int, Entry] = {}
        for number, id in enumerate(self._data["remembered"]):
            position = positions[self._index(id, f"remembered[{number}]")]
            if position in found:
                refuse(f"remembered[{number}]", "repeats an earlier id")
            if entries[position][SAID] and not outline.is_current(position):
                refuse(f"remembered[{number}]", "names a message that is not on the current branch")
            found[position] = entries[position]
        return list(found.values())

    def _check_nothing_is_lost(
        self, entries: list[Entry], order: list[int], window: Remembered
    ) -> None:
        remembered = {entry[POSITION] for entry in window.entries}
        for position, entry in enumerate(entries):
            if position in remembered or (entry[SAID] and self._retention.keep_transcript):
                continue
            remedy = "set keep_transcript=True" if entry[SAID] else "it is not in the transcript"
            refuse(
                f"messages[{order[position]}]", f"would be lost, being outside the window; {remedy}"
            )


def _parents_first(parents: list[int | None]) -> list[int]:
    """The indexes in their own order, except that no message comes before its parent."""
    children: dict[int | None, list[int]] = {}
    for index, parent in enumerate(parents):
        children.setdefault(parent, []).append(index)
    order, ready = [], children.get(None, [])
    while ready:
        order.append(heapq.heappop(ready))
        for child in children.get(order[-1], ()):
            heapq.heappush(ready, child)
    if len(order) < len(parents):
        stranded = min(set(range(len(parents))).difference(order))
        refuse(f"messages[{stranded}].parent_id", "leads into a cycle")
    return order


def _intact_from(path: list[Entry], window: Remembered) -> int:
    remembered = {entry[POSITION] for entry in window.entries}
    missing = [e[POSITION] for e in path if e[KIND] == QUESTION and e[POSITION] not in remembered]
    return max(missing + window.out_of_order(), default=-1) + 1
