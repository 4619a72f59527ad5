"""Between the engine's states and changes, and a database's rows. No I/O."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress

from actors._errors import StoreError
from actors._history.message import decode, encode
from actors.stores._durable.cipher import Cipher
from actors.stores._durable.database import Stored
from actors.stores._durable.rows import Columns, Content, MessageRow
from actors.stores._protocol import Change, Entry, State

_DAMAGED = "the stored conversation is damaged"


class Codec:
    def __init__(self, cipher: Cipher) -> None:
        self._cipher = cipher

    def content(self, id: str, before: State, change: Change, now: int) -> Content:
        """The difference between two states, which does not grow with the transcript."""
        after, fresh = change.state, before.next_position
        window = [stamp[0] for stamp in after.stamps]
        inserted = [
            (*stamp, self._cipher.seal(encode(message), id, stamp[0]))
            for message, stamp in (
                *change.archived,
                *zip(after.messages, after.stamps, strict=True),
            )
            if stamp[0] >= fresh
        ]
        kept = {*window, *(stamp[0] for _, stamp in change.archived)}
        erased = _ranges([stamp[0] for stamp in before.stamps if stamp[0] not in kept])
        if change.truncate is not None:
            erased += _gaps(change.truncate, fresh, kept)
        columns = Columns(
            now,
            after.expires,
            after.next_position,
            "[" + ",".join([f"[{low},{high}]" for low, high in _ranges(window)]) + "]",
            " ".join(after.keys),
            None if after.metadata == before.metadata else self.seal_metadata(id, after.metadata),
        )
        return Content(columns, inserted, erased)

    def state(self, id: str, stored: Stored, cached: State | None) -> State:
        if cached is not None and cached.version == stored.version:
            return cached
        entries = self.entries(id, stored.messages)
        if cached is not None:
            entries += zip(cached.messages, cached.stamps, strict=True)
        known = {entry[1][0]: entry for entry in entries}
        window = [p for low, high in json.loads(stored.remembered) for p in range(low, high + 1)]
        if not known.keys() >= set(window):
            raise StoreError(_DAMAGED)
        return State(
            tuple([known[position][0] for position in window]),
            tuple([known[position][1] for position in window]),
            stored.next_position,
            self.open_metadata(id, stored.metadata),
            tuple(stored.keys.split()),
            stored.deadline,
            stored.expires,
            stored.version,
        )

    def entries(self, id: str, rows: Iterable[MessageRow]) -> list[Entry]:
        with suppress(ValueError, LookupError, TypeError):  # not chained: they hold the text
            return [
                (decode(self._cipher.open(body, id, position)), (position, time, origin))
                for position, time, origin, body in rows
            ]
        raise StoreError(_DAMAGED)

    def seal_metadata(self, id: str, text: str | None) -> bytes:
        return self._cipher.seal(text.encode(), id, "metadata") if text else b""

    def open_metadata(self, id: str, value: bytes | None) -> str | None:
        if not value:
            return None
        with suppress(ValueError):
            text = self._cipher.open(value, id, "metadata").decode()
            json.loads(text)  # here, where the error that would quote it can be dropped
            return text
        raise StoreError(_DAMAGED)


def _ranges(ascending: Sequence[int]) -> list[tuple[int, int]]:
    if ascending and ascending[-1] - ascending[0] == len(ascending) - 1:
        return [(ascending[0], ascending[-1])]
    ranges: list[tuple[int, int]] = []
    for position in ascending:
        follows = ranges and ranges[-1][1] == position - 1
        ranges.append((ranges.pop()[0] if follows else position, position))
    return ranges


def _gaps(start: int, end: int, kept: set[int]) -> list[tuple[int, int]]:
    """The positions from `start` up to `end` that are not kept, as inclusive ranges."""
    gaps = []
    for position in [*sorted(p for p in kept if start <= p < end), end]:
        if start < position:
            gaps.append((start, position - 1))
        start = position + 1
    return gaps
