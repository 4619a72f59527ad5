"""A request's private edits, and the one `Change` that they come to. No I/O."""

import copy
import json
from collections.abc import Sequence
from typing import Any, TypeVar

from actors._engine.settings import Settings
from actors._history.jsontext import checked_metadata
from actors._history.message import Message
from actors._history.windows import turn_starts
from actors.stores._protocol import Change, Entry, Stamp, State

T = TypeVar("T")

KEYS_KEPT = 32
_UNCOMMITTED = -1  # the time in a stamp that `replace` had to hand out early


class Draft:
    """`messages` is the stored ones, each with its entry in `stamps`, and then the new ones."""

    # Class-level defaults, since most drafts touch none of these.
    _displaced: tuple[Entry, ...] = ()  # said, and then swapped out by `replace`
    _truncate: int | None = None
    _replaced = False
    _cleared = False
    _metadata: dict[str, Any] | None = None
    _before_rewind: "Draft | None" = None

    def __init__(self, base: State) -> None:
        self._base = base
        self.messages = base.messages
        self.stamps = base.stamps
        self._next_position = base.next_position

    @property
    def metadata(self) -> dict[str, Any]:
        if self._metadata is None:
            self._metadata = json.loads(self._base.metadata or "{}")
        return self._metadata

    @metadata.setter
    def metadata(self, value: dict[str, Any]) -> None:
        self._metadata = json.loads(checked_metadata(value) or "{}")

    def add(self, messages: tuple[Message, ...]) -> None:
        self.messages += messages
        if self._before_rewind and any(m._role in ("assistant", "tool") for m in messages):
            self._before_rewind = None

    def clear(self) -> None:
        self.messages, self.stamps, self._displaced = (), (), ()
        self._truncate, self._cleared, self._before_rewind = 0, True, None

    def rewind(self, turns: int) -> tuple[Message, ...]:
        starts = turn_starts(self.messages)[-turns:]
        last = range(starts[0], len(self.messages)) if starts else ()
        return self._take_back([i for i in last if not self.messages[i]._pinned])

    def pop(self) -> tuple[Message, ...]:
        return self._take_back(range(len(self.messages))[-1:])

    def _take_back(self, gone: Sequence[int]) -> tuple[Message, ...]:
        if gone and self._before_rewind is None:
            self._before_rewind = copy.copy(self)
        messages, stamps = self.messages, self.stamps
        # A copied answer is no guide, since `replace` may have matched it with any old "OK".
        stored = [(messages[i], stamps[i]) for i in gone if i < len(stamps)]
        origins = [entry[1][2] for entry in stored if entry[0]._role == "user" or _was_said(entry)]
        cuts = [cut for cut in (*origins, self._truncate) if cut is not None]
        if cuts:
            cut = self._truncate = min(cuts)
            self._displaced = tuple(entry for entry in self._displaced if entry[1][0] < cut)
        self.messages, self.stamps = _without(messages, gone), _without(stamps, gone)
        return tuple(messages[i] for i in gone)

    def replace(self, messages: tuple[Message, ...]) -> None:
        self._stamp_new(_UNCOMMITTED)
        old = list(zip(self.messages, self.stamps, strict=True))
        self._displaced += tuple(entry for entry in old if _was_said(entry))
        # A message that stays keeps its link to the transcript, so a later rewind finds it there.
        links: list[tuple[int, int | None]] = []
        for message in reversed(messages):
            match = next((i for i in reversed(range(len(old))) if old[i][0] == message), None)
            links.append((_UNCOMMITTED, None) if match is None else old[match][1][1:])
            old = old[:match]
        self.messages, self._replaced = messages, True
        self.stamps = tuple((self._next_position + i, *link) for i, link in enumerate(links[::-1]))
        self._next_position += len(messages)

    def interrupted(self) -> "Draft | None":
        """What is worth keeping of a turn that did not finish."""
        draft = copy.copy(self._before_rewind or self)  # never trade an answer for nothing
        added_earlier = any(stamp[1] == _UNCOMMITTED for _, stamp in draft._displaced)
        if len(draft.messages) > len(draft.stamps) or (added_earlier and draft.messages):
            last = draft.messages[-1]
            marked = Message.of(last, metadata=last.metadata | {"interrupted": True})
            draft.messages = (*draft.messages[:-1], marked)
            return draft
        edited = draft._replaced or draft._truncate is not None
        return draft if edited or draft._metadata_text() != self._base.metadata else None

    def change(self, settings: Settings, key: str | None, now: int, interrupted: bool) -> Change:
        """Apply the window. The draft itself is left as it was."""
        base, messages, stamps = self._base, self.messages, self.stamps
        evicted = settings.window._evictions(messages, len(stamps))
        first, end = self._next_position, self._next_position + len(messages) - len(stamps)
        stamps += tuple([(position, now, position) for position in range(first, end)])
        archived: Sequence[Entry] = ()
        if self._replaced:
            stamps = tuple(_dated(stamp, now) for stamp in stamps)
        if settings.keep_transcript:
            archived = [(message, _dated(stamp, now)) for message, stamp in self._displaced]
            archived += [e for i in evicted if _was_said(e := (messages[i], stamps[i]))]
        keys = () if self._cleared else base.keys
        state = State(
            _without(messages, evicted),
            _without(stamps, evicted),
            end,
            self._metadata_text(),
            keys if key is None else (*keys, key)[-KEYS_KEPT:],
            base.deadline,
            min(base.deadline, now + settings.idle_timeout),
            base.version + 1,
        )
        return Change(state, archived, self._truncate, interrupted)

    def _metadata_text(self) -> str | None:
        return self._base.metadata if self._metadata is None else checked_metadata(self._metadata)

    def _stamp_new(self, time: int) -> None:
        first = self._next_position
        self._next_position += len(self.messages) - len(self.stamps)
        self.stamps += tuple((p, time, p) for p in range(first, self._next_position))


def _was_said(entry: Entry) -> bool:
    position, _, origin = entry[1]
    return position == origin


def _dated(stamp: Stamp, now: int) -> Stamp:
    return (stamp[0], now, stamp[2]) if stamp[1] == _UNCOMMITTED else stamp


def _without(items: tuple[T, ...], ascending: Sequence[int]) -> tuple[T, ...]:
    if not ascending or ascending[-1] == len(ascending) - 1:
        return items[len(ascending) :]
    gone = set(ascending)
    return tuple([item for i, item in enumerate(items) if i not in gone])
