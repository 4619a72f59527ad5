"""Finds the lines of an export whose conversations the store still has.

An export has no conversation ids. So a stored conversation is a line's *original* if it has the
line's owner and time of creation, and has or once had the line's last message. It may have gone on
since. A restored copy can match as well as its source does, so each is the original of one line
at most, and two lines that are alike still come to two conversations.
"""

from collections.abc import Sequence

from actors._cli.lines import Line
from actors._cli.stored import opened
from actors._cli.tally import Tally
from actors._history.log.entries import ALIAS, BODY, TIME, position_in
from actors.stores._durable.admin import Admin
from actors.stores._durable.codec import Codec

_MICROSECOND = 1000  # an export's times are no finer


class Originals:
    def __init__(self, admin: Admin, codec: Codec, taken: Tally) -> None:
        self._admin, self._codec, self._taken = admin, codec, taken

    async def missing(self, lines: Sequence[Line]) -> list[Line]:
        """Return the lines that have no original. Lines must come in the order of the file."""
        # A conversation that was imported from one of these lines cannot be another line's
        # original.
        for line in lines:
            self._taken.note(line.id.encode(), line.number)
        births = {line.number: birth for line in lines if (birth := _birth(line))}
        born = await self._admin.born(set(births.values()))
        missing = []
        for line in lines:
            candidates = born.get(births[line.number], []) if line.number in births else []
            if line.id in candidates or not await self._take_one(line, candidates):
                missing.append(line)
        return missing

    async def _take_one(self, line: Line, candidates: list[str]) -> bool:
        # Prefer the conversation that created the message to those that only have a copy of it.
        for id in sorted(candidates, key=lambda id: not _made_last_message(id, line)):
            if id.encode() not in self._taken and await self._had_last_message(id, line):
                self._taken.note(id.encode(), line.number)
                return True
        return False

    async def _had_last_message(self, id: str, line: Line) -> bool:
        last = line.last_message()
        if last is None or _made_last_message(id, line):
            return True
        async for dumps in self._admin.dumps([id]):
            entries = [entry for dump in dumps for entry in opened(dump, self._codec)[0]]
            for entry in (each for each in entries if each[ALIAS] == last[ALIAS]):
                is_as_old = (entry[TIME] or 0) // _MICROSECOND == (last[TIME] or 0) // _MICROSECOND
                return is_as_old and entry[BODY] == last[BODY]
        return False


def _birth(line: Line) -> tuple[bytes, int] | None:
    created = line.contents.created
    if not line.is_an_export or created is None:
        return None
    return line.owner.encode(), created // _MICROSECOND


def _made_last_message(id: str, line: Line) -> bool:
    last = line.last_message()
    return last is not None and position_in(id, last[ALIAS] or "") is not None
