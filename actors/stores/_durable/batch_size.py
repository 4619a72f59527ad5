"""How much a lane sends at once.

A small batch wastes a slow round trip, so the size grows with the time that batches take. A large
one has two costs. Its callers all wake together, and hold up the rest of the event loop. And they
all allocate together, which sets off the garbage collector: it runs whenever allocations get a few
hundred ahead of frees. With thousands of turns open, a full collection is long enough to queue up
the next large batches, and the worker never catches up.
"""

from collections.abc import Iterable
from typing import NamedTuple


class BatchSize(NamedTuple):
    """Sizes are in units of cost, where an ordinary call costs 1."""

    base: int = 32
    more_a_second: int = 4000  # what is added to `base` for each second that a batch takes
    least: int = 0  # a batch may be this large, however quick the last ones were
    most: int = 512
    # How many of the latest batches to time. The size follows the quickest of them, because a busy
    # event loop can make a batch slow when the database is not.
    looks_back: int = 1

    def after(self, durations: Iterable[float]) -> int:
        """The size that suits batches which took these times, in seconds."""
        return min(self.most, self.base + int(min(durations, default=0) * self.more_a_second))


USUAL, ONE_CALL = BatchSize(), BatchSize(most=1)
