"""The order in which waiting calls go to the database. No I/O, and no clock.

Owners take turns, and each owner's calls keep their order. So however many calls one owner has
waiting, another's first is in the next batch.

Calls that start work share each batch equally with calls that finish it, so turns begin at the pace
at which they end. If commits always went first, claims would pile up behind a burst of them. Those
turns would then all start together, and so end together, in a larger burst.

Once many finishing calls wait, they get most of a batch. A commit frees a conversation and answers
a caller who has already paid for a model, while a claim only makes more work.
"""

from collections import OrderedDict, deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from actors._runtime import Waiter

_MANY_FINISHING = 2048  # in units of cost
_LEAST_SHARE_OF_STARTS = 0.25  # otherwise agents that save in a loop could starve new turns


@dataclass(slots=True, eq=False, repr=False)
class Call:
    item: Any
    cost: int  # 1 for an ordinary call, and more for one that carries much
    waiter: Waiter
    since: float
    queue: "FairQueue | None" = None  # where it waits. None once it has been taken or withdrawn.

    def withdraw(self) -> bool:
        """Withdraw the call, and return whether it was still waiting.

        It stays in its line, and is discarded when it reaches the front.
        """
        if self.queue is None:
            return False
        self.queue.cost -= self.cost
        self.queue = self.item = None
        return True


class FairQueue:
    """A line of calls for each owner. Whoever has just been served goes to the back."""

    def __init__(self) -> None:
        self.cost = 0
        self._lines: OrderedDict[Hashable, deque[Call]] = OrderedDict()

    def add(self, owner: Hashable, call: Call) -> None:
        line = self._lines.get(owner)
        if line is None:
            line = self._lines[owner] = deque()
        line.append(call)
        call.queue = self
        self.cost += call.cost

    def take(self, batch: list[Call], budget: int) -> int:
        """Move calls to `batch` until the budget is spent, and return what is left of it."""
        lines = self._lines
        while lines and budget > 0:
            owner, line = lines.popitem(last=False)
            call = line.popleft()
            if line:
                lines[owner] = line
            if call.queue is not None:
                call.queue = None
                self.cost -= call.cost
                if not call.waiter.cancelled():
                    batch.append(call)
                    budget -= call.cost
        return budget

    def cost_ahead_of(self, owner: Hashable | None) -> int:
        """Estimate the cost that would be served before a new call of that owner's.

        With no owner, this is the cost of the whole queue.
        """
        if owner is None:
            return self.cost
        rounds = len(self._lines.get(owner, ())) + 1
        return min(self.cost, rounds * len(self._lines))

    def take_older(self, than: float) -> Iterator[Call]:
        for owner, line in list(self._lines.items()):
            while line and line[0].since <= than:
                if (call := line.popleft()).withdraw():
                    yield call
            if not line:
                del self._lines[owner]


class Queue:
    def __init__(self) -> None:
        self.finishing, self.starting = FairQueue(), FairQueue()

    def __bool__(self) -> bool:
        return bool(self.finishing.cost or self.starting.cost)

    def take(self, budget: int) -> list[Call]:
        """The next batch. Only its last call from each kind can overstep the budget."""
        batch: list[Call] = []
        share = 0.5 if self.finishing.cost < _MANY_FINISHING else _LEAST_SHARE_OF_STARTS
        reserved = min(self.starting.cost, int(budget * share))
        left = self.finishing.take(batch, budget - reserved)
        self.starting.take(batch, reserved + max(0, left))
        return batch

    def cost_ahead_of(self, owner: Hashable | None) -> int:
        # A call that starts work counts twice, since a call that finishes it will follow.
        return self.finishing.cost_ahead_of(owner) + 2 * self.starting.cost_ahead_of(owner)

    def take_older(self, than: float) -> list[Call]:
        return [*self.finishing.take_older(than), *self.starting.take_older(than)]
