"""The window: the entries that a conversation remembers, in the order that a model reads them."""

from collections.abc import Iterable, Sequence

from actors._history.log.entries import (
    ALIAS,
    BODY,
    KIND,
    PINNED,
    POSITION,
    SAID,
    TIME,
    Entry,
    is_message_id,
    messages_of,
    position_in,
)
from actors._history.log.spans import Spans, joined, sliced, spans_of
from actors._history.message import Message
from actors._history.tokens import TokenCounts


class Remembered:
    """Immutable. Adding and evicting take steps for the entries that move, not those that stay."""

    __slots__ = ("counts", "entries", "kinds", "spans")

    def __init__(
        self, entries: tuple[Entry, ...], kinds: str, spans: Spans, counts: TokenCounts | None
    ) -> None:
        self.entries = entries
        self.kinds = kinds  # a letter for each entry
        self.spans = spans  # their positions
        self.counts = counts  # a cache, handed on from each window to the next

    @staticmethod
    def of(entries: Iterable[Entry], counts: TokenCounts | None = None) -> "Remembered":
        return Remembered((), "", (), counts).extended(tuple(entries))

    def extended(self, added: tuple[Entry, ...]) -> "Remembered":
        if not added:
            return self
        kinds = "".join([entry[KIND] for entry in added])
        spans = joined(self.spans, spans_of([entry[POSITION] for entry in added]))
        return Remembered(self.entries + added, self.kinds + kinds, spans, self.counts)

    def without(self, ascending: Sequence[int]) -> "Remembered":
        """All but the entries at these indexes."""
        if not ascending:
            return self
        entries: tuple[Entry, ...] = ()
        spans: Spans = ()
        kinds, start = "", 0
        for stop in (*ascending, len(self.entries)):
            if start < stop:
                entries += self.entries[start:stop]
                kinds += self.kinds[start:stop]
                spans += sliced(self.spans, start, stop)
            start = stop + 1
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

    def out_of_order(self) -> list[int]:
        """The positions of the messages that `replace` has put behind ones that were said later."""
        found, latest = [], -1
        for entry in self.entries:
            if entry[SAID] and entry[KIND] != PINNED:
                if entry[POSITION] < latest:
                    found.append(entry[POSITION])
                latest = max(latest, entry[POSITION])
        return found

    def contents(self, indexes: Iterable[int]) -> tuple[Message, ...]:
        """Messages to compare or to measure. Their ids mean nothing."""
        return messages_of([self.entries[index] for index in indexes], "")

    def token_counts(self) -> TokenCounts:
        if self.counts is None:
            self.counts = TokenCounts()
        return self.counts
