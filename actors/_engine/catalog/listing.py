"""One page of an owner's conversations.

Conversations come in two runs, each in the order of its `recency`: those that were committed here,
and those that are backdated (see `_history/log/recency.py`). A page merges the two by time. Its
cursor says where each run goes on, as `N`, or as `N.N` while any that are backdated remain.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence

from anyio.lowlevel import checkpoint

from actors._durations import NEVER
from actors._engine.catalog.pages import MOST_BYTES, Page, numbers_in
from actors._history.log.recency import LOWEST, is_backdated
from actors.stores._protocol import Listed

Read = Callable[[int], Awaitable[Sequence[Listed]]]  # takes `before`, an exclusive bound on recency
Wanted = Callable[[Listed], bool]

_SEALING = 256  # an upper bound on the bytes that encryption adds to a value


class _Run:
    """The wanted rows that have `lowest <= recency < before`, read only as they are needed."""

    def __init__(self, read: Read, at_once: int, wanted: Wanted, lowest: int, before: int) -> None:
        self._read, self._at_once, self._wanted = read, at_once, wanted
        self._lowest, self._before = lowest, before
        self._rows = deque[Listed]()
        self.is_last = False  # the store has nothing below this run
        self.saw_lower = False  # a read has gone past the end of this run

    async def peek(self) -> Listed | None:
        while not self._rows and self._before > self._lowest and not self.is_last:
            rows = await self._read(self._before)
            own = [row for row in rows if row.recency >= self._lowest]
            self._rows.extend(filter(self._wanted, own))
            self.saw_lower = len(own) < len(rows)
            self.is_last = not (self.saw_lower or self._may_be_cut_short(rows))
            if not self.is_last:
                self._before = rows[-1].recency
                await checkpoint()
        return self._rows[0] if self._rows else None

    def pop(self) -> Listed:
        return self._rows.popleft()

    def _may_be_cut_short(self, rows: Sequence[Listed]) -> bool:
        """Whether the store may have stopped at a limit, and so may have more rows.

        The store counts bytes as they are stored, and a damaged value may have had any size.
        """
        sizes = [MOST_BYTES if r.metadata is None else len(r.metadata) + _SEALING for r in rows]
        return len(rows) == self._at_once or sum(sizes) >= MOST_BYTES


async def read_page(
    read: Read, at_once: int, wanted: Wanted, limit: int, cursor: str | None
) -> Page[Listed]:
    """`read` must give at most `at_once` rows, and may stop once it has `MOST_BYTES`."""
    before, height, *_ = [*numbers_in(cursor, r"N(?:\.N)?"), 0] if cursor else [NEVER, -LOWEST]
    committed = _Run(read, at_once, wanted, 0, before)
    backdated = _Run(read, at_once, wanted, LOWEST, min(0, LOWEST + height))
    await committed.peek()
    has_backdated = not committed.is_last and (await backdated.peek() or committed.saw_lower)
    if has_backdated and not cursor:
        # A commit moves a backdated conversation to the top of the committed run. If that happened
        # between the two reads above, both missed it, so read the committed run again.
        committed = _Run(read, at_once, wanted, 0, before)
    found: dict[str, Listed] = {}  # by id, since one that has moved can be in both runs
    size = 0
    while True:
        one = await committed.peek()
        other = None if committed.is_last else await backdated.peek()
        row = other if other and (one is None or other.updated > one.updated) else one
        if row is None:
            return Page(tuple(found.values()), None)
        size += len(row.metadata or b"")
        if len(found) == limit or (found and size > MOST_BYTES):
            return Page(tuple(found.values()), _cursor(one, other))
        found.setdefault(row.id, (backdated if is_backdated(row.recency) else committed).pop())


def _cursor(committed: Listed | None, backdated: Listed | None) -> str:
    """Make the next page's cursor from the first unsent row of each run."""
    before = 0 if committed is None else committed.recency + 1
    return f"{before}" if backdated is None else f"{before}.{backdated.recency + 1 - LOWEST}"
