"""The window: the entries that a conversation remembers, in the order that a model reads them."""

import heapq
from collections.abc import Iterable, Sequence

from actors._history.log.entries import (
    ALIAS,
    BODY,
    IN_TRANSCRIPT,
    KIND,
    PINNED,
    POSITION,
    QUESTION,
    SYSTEM,
    TIME,
    TOOL,
    Entry,
    is_message_id,
    messages_of,
    position_in,
)
from actors._history.log.spans import Spans, after, spans_of
from actors._history.message import Message
from actors._history.tokens import TokenCounts


class Remembered:
    """An immutable window. Adding and evicting loop only over the entries that come or go."""

    __slots__ = ("counts", "entries", "kinds", "spans")

    def __init__(
        self, entries: tuple[Entry, ...], kinds: str, spans: Spans, counts: TokenCounts | None
    ) -> None:
        self.entries = entries
        self.kinds = kinds  # a letter for each entry
        self.spans = spans  # the entries' positions
        self.counts = counts  # cached token counts, handed on from each window to the next

    @staticmethod
    def of(entries: Iterable[Entry], counts: TokenCounts | None = None) -> "Remembered":
        entries = tuple(entries)
        kinds = "".join([entry[KIND] for entry in entries])
        return Remembered(entries, kinds, spans_of([entry[POSITION] for entry in entries]), counts)

    def extended(self, added: tuple[Entry, ...]) -> "Remembered":
        """Append entries, which must have consecutive positions, as those that a draft adds do."""
        if not added:
            return self
        kinds, spans = self.kinds, self.spans
        for entry in added:
            kinds += entry[KIND]
        low, high = added[0][POSITION], added[-1][POSITION]
        if spans and spans[-1][1] == low - 1:
            low, spans = spans[-1][0], spans[:-1]
        return Remembered(self.entries + added, kinds, (*spans, (low, high)), self.counts)

    def preceded_by(self, dialogue: Sequence[Entry]) -> "Remembered":
        """Put older dialogue in front, merged by position with the leading system messages."""
        count = self._leading_systems()
        front = heapq.merge(self.entries[:count], dialogue)
        return Remembered.of((*front, *self.entries[count:]), self.counts)

    def without(self, ascending: Sequence[int]) -> "Remembered":
        """Return the window without the entries at these indexes."""
        if not ascending:
            return self
        # usually most of the entries that stay come after the last one removed
        start = ascending[-1] + 1
        entries, kinds = self.entries[start:], self.kinds[start:]
        spans = after(self.spans, start)
        if start > len(ascending):
            gone = set(ascending)
            front = Remembered.of(e for i, e in enumerate(self.entries[:start]) if i not in gone)
            entries, kinds = front.entries + entries, front.kinds + kinds
            spans = front.spans + spans
        if self.counts is not None and len(self.counts) > 4 * len(entries) + 32:
            self.counts.keep_only(entry[BODY] for entry in entries)
        return Remembered(entries, kinds, spans, self.counts)

    def indexes(self, kinds: str) -> list[int]:
        """Where the entries of these kinds are, in ascending order."""
        found = []
        for kind in kinds:
            index = self.kinds.find(kind)
            while index >= 0:
                found.append(index)
                index = self.kinds.find(kind, index + 1)
        return sorted(found)

    def find(self, conversation_id: str, message_id: str) -> int | None:
        """The index of the stored message that has this id."""
        position = position_in(conversation_id, message_id) if is_message_id(message_id) else None
        for index, entry in enumerate(self.entries):
            named = entry[ALIAS] == message_id if entry[ALIAS] else entry[POSITION] == position
            if named and entry[TIME] is not None:
                return index
        return None

    def opening(self) -> int | None:
        """The position of the first message of dialogue."""
        index = self._leading_systems()
        return self.entries[index][POSITION] if index < len(self.entries) else None

    def is_in_a_tool_loop(self) -> bool:
        return self.kinds.rfind(TOOL) > self.kinds.rfind(QUESTION)

    def out_of_order(self) -> list[int]:
        """The positions of the messages that `replace` has put behind ones that were said later."""
        found, latest = [], -1
        for entry in self.entries:
            if entry[IN_TRANSCRIPT] and entry[KIND] != PINNED:
                if entry[POSITION] < latest:
                    found.append(entry[POSITION])
                latest = max(latest, entry[POSITION])
        return found

    def contents(self, indexes: Iterable[int]) -> tuple[Message, ...]:
        """The messages at these indexes, only to compare or count. Their ids are not valid."""
        return messages_of([self.entries[index] for index in indexes], "")

    def token_counts(self) -> TokenCounts:
        if self.counts is None:
            self.counts = TokenCounts()
        return self.counts

    def _leading_systems(self) -> int:
        return len(self.kinds) - len(self.kinds.lstrip(SYSTEM + PINNED))
