"""Reads the form that `export.py` writes, or as little of it as someone's old tables can give.

Every error is an `InvalidMessage` that names the place, such as `messages[3].parent_id`, and
never quotes a value. An *index* here is a place in `messages`. It is also the message's position,
unless the list has the newest first, or a child ahead of its parent.
"""

import heapq
from collections.abc import Generator, Mapping
from typing import Any

from actors._durations import NEVER
from actors._history.calls.deferrals import as_committed, not_run
from actors._history.log import entries
from actors._history.log.commit import Retention
from actors._history.log.dialogue import WHOLE, Dialogue
from actors._history.log.entries import (
    IN_TRANSCRIPT,
    KIND,
    METADATA,
    PINNED,
    POSITION,
    QUESTION,
    SYSTEMS,
    Entry,
)
from actors._history.log.instructions import MOST_IN_FORCE, Instructions
from actors._history.log.outline import ROOT, Outline
from actors._history.log.posts import MOST_POSTED_BYTES, MOST_POSTS, packed
from actors._history.log.remembered import Remembered
from actors._history.log.state import Details
from actors._history.log.summary import Summary, is_dialogue, without_covered
from actors._history.log.usage import UNUSED, Usage
from actors._history.log.waiting import Deferral, Waiting
from actors._history.message import Message
from actors._history.transfer import fields
from actors._history.transfer.contents import Contents
from actors._history.transfer.export import VERSION
from actors._history.transfer.extras import extras_in
from actors._history.transfer.fields import Item, time_at
from actors._history.transfer.order import check_oldest_first, is_newest_first
from actors._history.transfer.places import refuse
from actors._history.transfer.timers import timers_at
from actors._history.transfer.work import BETWEEN_PAUSES, PER_MESSAGE, Work

_FIRST_TAIL = 64


class Restoration:
    """Validates an export. Exhaust `read`, which lets the caller pause, then take `contents`."""

    contents: Contents

    def __init__(self, data: object, retention: Retention, now: int) -> None:
        self._data = _checked_envelope(data)
        self.name = self._data.get("name")
        self._retention, self._now = retention, now
        self._posts: list[list[Message]] = []
        self._items: list[Item] = []
        self._indexes: dict[str, int] = {}  # by id
        self._positions: dict[int, int] = {}  # by index, in the order of the positions
        # The lists below are indexed by position.
        self._parents: list[int] = []
        self._entries: list[Entry] = []
        self._instructions: list[Instructions] = []

    def read(self) -> Work:
        data = self._data
        metadata = fields.metadata_of(data)
        created = time_at(data.get("created_at"), "created_at")
        updated = time_at(data.get("updated_at"), "updated_at")
        yield from self._read_items()
        yield from self._put_in_order()
        yield from self._make_entries()
        yield from self._read_posts()

        head, summary = self._head(), self._summary()
        yield BETWEEN_PAUSES
        closed, results = self._close_calls(head)
        head = results[-1][POSITION] if results else head
        outline = Outline.of(self._entries, self._parents, head)
        yield BETWEEN_PAUSES
        path = [e for low, high in outline.path_to(head) for e in self._entries[low : high + 1]]
        is_given = data.get("remembered") is not None
        if is_given:
            window = found = self._on_branch("remembered", outline).extended(results)
        else:
            found = self._end_of(path)
            window = without_covered(found, summary, outline)
        yield BETWEEN_PAUSES
        # The results that were just added must not push out what fitted in the original.
        as_exported = window.without(range(len(window.entries) - len(results), len(window.entries)))
        overflow = self._retention.window._overflow(as_exported)
        overflow = Waiting(is_awaiting=bool(results)).evictable(window, overflow)
        window = window.without(overflow)
        yield BETWEEN_PAUSES
        dialogue = self._dialogue(path, found, outline) if is_given else WHOLE
        yield BETWEEN_PAUSES
        self._check_nothing_is_lost(window, dialogue)
        yield BETWEEN_PAUSES

        cut = len(window.entries) < len(found.entries) or data.get("evicted") is True
        waiting = as_committed(window.entries, closed, outline, ()) if closed.deferrals else closed
        usage = Usage.of(data["usage"]) if data.get("usage") else (yield from self._sum_usage())
        dates = [item.time for item in self._items if item.time is not None]
        self.contents = Contents(
            metadata,
            min(dates, default=None) if created is None else created,
            max(dates, default=None) if updated is None else updated,
            self._entries,
            outline,
            window,
            Details(
                _intact_from(path, window), cut, dialogue=dialogue, waiting=waiting, usage=usage
            ),
            summary,
            self._posts,
            timers_at(data.get("timers")),
        )

    def _read_items(self) -> Work:
        for index, value in enumerate(tuple(self._data["messages"])):
            place = f"messages[{index}]"
            item = fields.item_of(value, place)
            size = len(item.message._body) + len(item.message._metadata or "")
            if item.id is not None and self._indexes.setdefault(item.id, index) != index:
                refuse(f"{place}.id", f"repeats that of messages[{self._indexes[item.id]}]")
            self._items.append(item)
            yield PER_MESSAGE + size

    def _read_posts(self) -> Work:
        posts, total = self._data.get("posts"), 0
        if not isinstance(posts, list | tuple | None):
            refuse("posts", "must be a list")
        if len(posts or ()) > MOST_POSTS:
            refuse("posts", f"has more than {MOST_POSTS:,}")
        for index, value in enumerate(tuple(posts or ())):
            place = f"posts[{index}]"
            post = fields.dict_at(value, place)
            if not (isinstance(post.get("messages"), list | tuple) and post["messages"]):
                refuse(f"{place}.messages", "must be a list of at least one message")
            extras = extras_in(post, {"messages"}, f"{place}.")
            self._posts.append([])
            total += len("[")
            for number, item in enumerate(tuple(post["messages"])):
                message = fields.message_at(item, f"{place}.messages[{number}]")
                message = fields.with_extras(message, extras, place)
                size = len(packed([message])) - len("[")
                total += size
                if total > MOST_POSTED_BYTES:
                    refuse(place, f"takes the inbox past {MOST_POSTED_BYTES // 2**20} MiB")
                self._posts[-1].append(message)
                yield PER_MESSAGE + size

    def _sum_usage(self) -> Generator[int, None, Usage]:
        usage = UNUSED
        for entry in self._entries:
            if entry[METADATA]:
                usage = usage.plus([entry])
                yield PER_MESSAGE + len(entry[METADATA] or "")
        return usage

    def _summary(self) -> Summary | None:
        if self._data.get("summary") is None:
            return None
        summary = fields.dict_at(self._data["summary"], "summary")
        text = fields.text_at(summary.get("text"), "summary.text")
        index = self._transcript_index(summary.get("last_id"), "summary.last_id")
        return self._positions.get(index, ROOT), text

    def _put_in_order(self) -> Work:
        """Keep the list's order from its oldest end, but put no message before its parent."""
        order = range(len(self._items))
        if "current" not in self._data and is_newest_first(self._items):
            order = order[::-1]
        else:
            check_oldest_first(self._items)
        yield BETWEEN_PAUSES
        # Maps a parent's index to its children's ranks in that order.
        children: dict[int, list[int]] = {}
        previous = ROOT
        for rank, index in enumerate(order):
            item = self._items[index]
            parent = previous if item.in_transcript else ROOT
            if item.in_transcript and item.has_parent:
                parent = self._transcript_index(item.parent_id, f"messages[{index}].parent_id")
            children.setdefault(parent, []).append(rank)
            previous = index if item.in_transcript else previous
            yield PER_MESSAGE

        # A heap of each message's rank and its parent's position.
        ready = [(rank, ROOT) for rank in children.pop(ROOT, ())]
        while ready:
            rank, above = heapq.heappop(ready)
            self._positions[order[rank]] = position = len(self._parents)
            self._parents.append(above)
            for child in children.pop(order[rank], ()):
                heapq.heappush(ready, (child, position))
            yield PER_MESSAGE
        if unreached := set(range(len(self._items))).difference(self._positions):
            refuse(f"messages[{min(unreached)}].parent_id", "leads into a cycle")

    def _make_entries(self) -> Work:
        in_force: tuple[Entry, ...] = ()
        systems = ""
        for index, position in self._positions.items():
            item = self._items[index]
            time = self._now if item.time is None else item.time
            entry = entries.entry_of(item.message, position, item.in_transcript, time, item.id)
            self._entries.append(entries.joined(entry) if item.joined else entry)
            instructions = self._instructions_at(position, item, f"messages[{index}]")
            self._instructions.append(instructions)
            if instructions.in_force is not in_force:
                in_force = instructions.in_force
                systems = " ".join([str(entry[POSITION]) for entry in in_force])
            self._entries[position] = entries.committed(self._entries[position], time, systems)
            yield PER_MESSAGE + len(systems)

    def _instructions_at(self, position: int, item: Item, place: str) -> Instructions:
        """The system messages in force: `system_ids`, or else what a commit would record."""
        if item.system_ids is None:
            parent = self._parents[position]
            inherited = Instructions() if parent == ROOT else self._instructions[parent]
            found = inherited.after(self._entries[position], self._retention.window._instructions)
        else:
            positions = self._positions_of(item.system_ids, f"{place}.system_ids")
            if any(other > position for other in positions):
                refuse(f"{place}.system_ids", "names a later message")
            found = Instructions(in_force=tuple(self._entries[other] for other in positions))
        if max(len(found.group), len(found.in_force)) > MOST_IN_FORCE:
            refuse(place, f"makes over {MOST_IN_FORCE:,} system messages at once")
        return found

    def _close_calls(self, head: int) -> tuple[Waiting, tuple[Entry, ...]]:
        """Close the calls that were waiting, since a copy must not carry a live approval.

        Returns the closed waits, and the "not run" results that were added to the current branch.
        """
        closed = Waiting(
            tuple(
                Deferral(position, number, None)
                for index, position in self._positions.items()
                for number in self._items[index].calls_not_run
            )
        )
        if not closed.deferrals:
            return closed, ()
        path = Outline.of(self._entries, self._parents, head).path_to(head)
        branch = [entry for low, high in path for entry in self._entries[low : high + 1]]
        first = len(self._entries)
        for position, result in enumerate(not_run(branch, closed), first):
            systems = self._entries[head][SYSTEMS]
            self._entries.append(entries.entry_of(result, position, True, self._now, None, systems))
            self._positions[len(self._positions)] = position
            self._parents.append(head if position == first else position - 1)
            self._instructions.append(self._instructions[head])
        return closed, tuple(self._entries[first:])

    def _head(self) -> int:
        if "current" not in self._data:
            return next((e[POSITION] for e in reversed(self._entries) if e[IN_TRANSCRIPT]), ROOT)
        return self._positions.get(self._transcript_index(self._data["current"], "current"), ROOT)

    def _end_of(self, path: list[Entry]) -> Remembered:
        """Enough of the branch to fill the window. Counting every token of it would be slow."""
        rule = self._retention.window
        dialogue = [entry for entry in path if entry[KIND] not in rule._instructions]
        in_force = self._instructions[path[-1][POSITION]].in_force if path else ()
        wanted = {entry[POSITION] for entry in in_force}
        systems = [e for e in path if e[POSITION] in wanted and e[KIND] in rule._instructions]
        count = _FIRST_TAIL
        while count < len(dialogue) and not rule._overflow(Remembered.of(dialogue[-count:])):
            count *= 4
        return Remembered.of(sorted(dialogue[-count:] + systems))

    def _on_branch(self, name: str, outline: Outline) -> Remembered:
        positions = self._positions_of(self._data[name], name)
        for number, position in enumerate(positions):
            if self._entries[position][IN_TRANSCRIPT] and not outline.is_current(position):
                refuse(f"{name}[{number}]", "names a message that is not on the current branch")
        return Remembered.of(self._entries[position] for position in positions)

    def _dialogue(self, path: list[Entry], remembered: Remembered, outline: Outline) -> Dialogue:
        """Rebuild the dialogue. Without `earlier`, all before the window counts as evicted."""
        if self._data.get("earlier") is not None:
            earlier = list(self._on_branch("earlier", outline).entries)
        else:
            first = min((e[POSITION] for e in remembered.entries if is_dialogue(e)), default=NEVER)
            has_evicted = self._data.get("evicted") is True
            earlier = [e for e in path if e[POSITION] < first and e[KIND] != PINNED and has_evicted]
            whole = [e for e in (*earlier, *remembered.entries) if e[KIND] != PINNED]
            if whole == [entry for entry in path if entry[KIND] != PINNED]:
                return WHOLE
        once_each = Remembered.of(
            {e[POSITION]: e for e in (*earlier, *remembered.entries)}.values()
        )
        return WHOLE.replaced_by(once_each, (), outline, len(self._entries))

    def _check_nothing_is_lost(self, window: Remembered, dialogue: Dialogue) -> None:
        remembered = {entry[POSITION] for entry in window.entries}
        for index, entry in zip(self._positions, self._entries, strict=True):
            can_stay = entry[IN_TRANSCRIPT] or entry[POSITION] in dialogue.window_only
            if entry[POSITION] in remembered or (can_stay and self._retention.keep_transcript):
                continue
            remedy = "set keep_transcript=True" if can_stay else "it is not in the transcript"
            refuse(f"messages[{index}]", f"would be lost, being outside the window; {remedy}")

    def _index(self, id: object, place: str) -> int:
        index = self._indexes.get(fields.as_id(id) or "")
        if index is None:
            refuse(place, "is not the id of any message here")
        return index

    def _transcript_index(self, id: object, place: str) -> int:
        index = ROOT if id is None else self._index(id, place)
        if index != ROOT and not self._items[index].in_transcript:
            refuse(place, "names a message that is not in the transcript")
        return index

    def _positions_of(self, ids: object, place: str) -> list[int]:
        if not isinstance(ids, list | tuple):
            refuse(place, "must be a list of ids")
        found: dict[int, None] = {}  # a set that keeps its order
        for number, id in enumerate(ids):
            position = self._positions[self._index(id, f"{place}[{number}]")]
            if position in found:
                refuse(f"{place}[{number}]", "repeats an earlier id")
            found[position] = None
        return list(found)


def _checked_envelope(data: object) -> Mapping[str, Any]:
    data = fields.dict_at(data, "the data")
    version = data.get("version", VERSION)
    if type(version) is not int or version < 1:
        refuse("version", "must be a whole number, from 1")
    if version > VERSION:
        refuse("version", f"is newer than this release's {VERSION}; upgrade conversation-actors")
    if not isinstance(data.get("messages"), list | tuple):
        refuse("messages", "must be a list" if "messages" in data else "is missing")
    return data


def _intact_from(path: list[Entry], window: Remembered) -> int:
    remembered = {entry[POSITION] for entry in window.entries}
    missing = [e[POSITION] for e in path if e[KIND] == QUESTION and e[POSITION] not in remembered]
    return max(missing + window.out_of_order(), default=-1) + 1
