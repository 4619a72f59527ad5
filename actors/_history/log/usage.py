"""The tokens that a conversation's answers have cost, summed from their `usage` metadata."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from actors._durations import NEVER
from actors._history.log import metadata
from actors._history.log.entries import ANSWER, IN_TRANSCRIPT, KIND, METADATA, POSITION, Entry


class Usage(NamedTuple):
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0

    @staticmethod
    def of(value: object) -> "Usage":
        """Read a `usage` value. Applications can edit metadata, so a bad count reads as 0."""
        counts = [value.get(name) if isinstance(value, dict) else None for name in Usage._fields]
        return Usage._make(n if type(n) is int and 0 < n < NEVER else 0 for n in counts)

    def plus(self, entries: Iterable[Entry], but: Container[int] = ()) -> "Usage":
        """Add the answers' usage, except at the positions in `but`, which were counted before."""
        total = self
        for entry in entries:
            if (
                entry[METADATA]
                and entry[KIND] == ANSWER
                and entry[IN_TRANSCRIPT]
                and entry[POSITION] not in but
            ):
                cost = Usage.of(metadata.parsed(entry[METADATA]).get("usage"))
                total = Usage._make(map(sum, zip(total, cost, strict=True)))
        return total


UNUSED = Usage()
