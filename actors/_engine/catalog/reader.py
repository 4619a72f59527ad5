"""Reads a conversation's log along one branch, never fetching much more than was asked for."""

from bisect import bisect_left, bisect_right
from collections.abc import AsyncGenerator, Sequence
from typing import NamedTuple

from anyio.lowlevel import checkpoint

from actors._durations import NEVER
from actors._errors import ConversationUnavailable, MessageUnavailable, StoreError
from actors._history.log.entries import (
    ALIAS,
    BODY,
    IN_TRANSCRIPT,
    METADATA,
    POSITION,
    Entry,
    is_message_id,
    position_in,
)
from actors._history.log.outline import UNBRANCHED, Outline
from actors._history.log.spans import Spans
from actors._history.log.state import NOTHING
from actors._leases.worker import Worker
from actors.stores._protocol import Excerpt, LogRead, Stretch

ATTEMPTS = 20  # how many times to try a read that raises `Reshaped`
_FIRST_PAGE, _PAGE = 64, 500


class Shape(NamedTuple):
    """What a reader believes about a log. Each answer from the store corrects it."""

    outline: Outline = UNBRANCHED
    generation: int = -1
    end: int = NEVER  # the next unused position


class Reshaped(StoreError):
    """The log's shape is not what the reader believed, so the read must begin again.

    Unless the reader is pinned, it has now learnt the new shape.

    A holder of the lease does not catch this, since it can happen only once the lease is lost.
    """


class Reader:
    def __init__(
        self, worker: Worker, owner: str, id: str, shape: Shape | None = None, files: bool = True
    ) -> None:
        """Without `files`, messages come as they are stored: see `_history/apart.py`."""
        self._files = files
        self.shape, self.details = shape or Shape(), NOTHING.details  # both as of its last read
        self._worker, self._owner, self._id = worker, owner.encode(), id
        self.is_pinned = False  # if True, any change to the log but an append raises `Reshaped`

    async def read(
        self,
        path: Spans,
        start: int,
        count: int,
        backwards: bool,
        transcript_only: bool = True,
        most_bytes: int = NEVER,
    ) -> list[Entry]:
        """Read up to `count` messages on `path`, forwards or backwards from position `start`.

        The read may stop early once it has at least two messages and more than `most_bytes`, which
        is enough for the caller to see where a page must end.
        """
        found: list[Entry] = []
        step = -1 if backwards else 1
        while len(found) < count:  # holes in the path make for more than one round
            room = most_bytes - sum(len(e[BODY]) + len(e[METADATA] or "") for e in found)
            if room < 0 and len(found) > 1:
                break
            stretches = _stretches(path, start, count - len(found), backwards, self.shape.end)
            believed = self.shape.outline
            excerpt = await self._fetch(stretches, backwards, most_bytes=room)
            entries = sorted(excerpt.messages)
            if self.shape.outline is not believed:
                raise Reshaped("the conversation's branches changed while they were being read")
            if excerpt.is_cut_short:
                found += [e for e in entries[::step] if e[IN_TRANSCRIPT] or not transcript_only]
                start = entries[0 if backwards else -1][POSITION] + step
                continue
            for low, high, most in stretches:
                inside = entries[bisect_left(entries, (low,)) : bisect_left(entries, (high + 1,))]
                found += [e for e in inside[::step] if e[IN_TRANSCRIPT] or not transcript_only]
                if len(inside) == most:  # this stretch may hold more, so go on from inside it
                    start = inside[0 if backwards else -1][POSITION] + step
                    break
                start = low - 1 if backwards else min(high, NEVER - 1) + 1
            if not stretches or not path[0][0] <= start <= min(path[-1][1], self.shape.end - 1):
                break
        return found[:count]

    async def each(
        self, path: Spans, backwards: bool = False, transcript_only: bool = True
    ) -> AsyncGenerator[Entry, None]:
        """Yield every message on `path`, reading larger pages as it goes."""
        start, count = NEVER if backwards else 0, min(_FIRST_PAGE, _PAGE)
        while True:
            page = await self.read(path, start, count, backwards, transcript_only)
            for entry in page:
                yield entry
            if len(page) < count:
                return
            start, count = page[-1][POSITION] + (-1 if backwards else 1), min(4 * count, _PAGE)
            await checkpoint()

    async def at(self, positions: Sequence[int]) -> list[Entry]:
        """The transcript's messages at these positions, on any branch, oldest first."""
        found = await self._fetch([Stretch(p, p, 1) for p in positions])
        return sorted(entry for entry in found.messages if entry[IN_TRANSCRIPT])

    async def find(self, message_id: str) -> Entry:
        """Find any stored message by its id, and return it without its files.

        Raises `MessageUnavailable`, but only after the store has checked the owner.
        """
        is_valid = is_message_id(message_id)
        position = position_in(self._id, message_id) if is_valid else None
        stretches = [] if position is None else [Stretch(position, position, 1)]
        alias = message_id if is_valid and position is None else None
        for entry in (await self._fetch(stretches, alias=alias, files=False)).messages:
            if entry[ALIAS] in (None, message_id):
                return entry
        raise MessageUnavailable

    async def _fetch(
        self,
        stretches: list[Stretch],
        backwards: bool = False,
        alias: str | None = None,
        files: bool = True,
        most_bytes: int = NEVER,
    ) -> Excerpt:
        now, believed = self._worker.now(), self.shape.outline
        read = LogRead(
            self._id,
            self._owner,
            now,
            self.shape.generation,
            stretches,
            backwards,
            alias,
            most_bytes,
        )
        excerpt = await self._worker.store.read_log(read, files and self._files)
        if excerpt is None:
            raise ConversationUnavailable
        if self.is_pinned and excerpt.generation != self.shape.generation:
            raise Reshaped
        unchanged = excerpt.outline is None or excerpt.outline == believed.text
        outline = believed if unchanged else Outline.parse(excerpt.outline or "")
        self.shape = Shape(outline, excerpt.generation, excerpt.next_position)
        self.details = excerpt.details
        return excerpt


def _stretches(path: Spans, start: int, count: int, backwards: bool, end: int) -> list[Stretch]:
    """As much of the path as would hold `count` messages if it had no holes."""
    here = bisect_right(path, (start, NEVER)) - 1
    stretches = []
    for index in range(here, -1, -1) if backwards else range(max(here, 0), len(path)):
        low, high = path[index]
        low, high = (low, min(high, start)) if backwards else (max(low, start), high)
        if low <= high:
            stretches.append(Stretch(low, high, count))
            count -= max(0, min(high, end - 1) - low + 1)
        if count <= 0:
            break
    return stretches
