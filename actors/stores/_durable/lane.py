"""A lane is a queue for one kind of database call, and a task that sends the calls in batches.

A lane sends whatever has queued up while the last batch was running, and so never waits to fill
one. The database is only ever used from a lane's own task. A caller's cancellation therefore cannot
interrupt a query, or leave a connection in an unknown state.

A long queue is no error, so long as it moves. But once a batch has failed to reach the database,
the lane sends only a harmless probe until that is answered. Meanwhile each call fails after
`PATIENCE_SECONDS`, however many are ahead of it, and its caller knows that nothing was written.
"""

import copy
import math
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Sequence
from statistics import median_low
from typing import Any

import anyio

from actors._errors import CommitUnknown, StoreError, SupervisorClosed
from actors._runtime import Runtime, Waiter, wake
from actors.stores._durable.batch_size import USUAL, BatchSize
from actors.stores._durable.queue import Call, Queue
from actors.stores._protocol import Unreachable, Withdrawn

Execute = Callable[[list[Any]], Awaitable[Any]]  # gives a result for each item, or None for all

PATIENCE_SECONDS = 11  # a little more than a database's timeout, so the first probe can finish
_EXPIRY_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 1


class Lane:
    """With `pauses`, the lane waits after a batch for as long as the batch took, up to a second, so
    that other writers get the database."""

    def __init__(
        self,
        runtime: Runtime,
        execute: Execute,
        probe: Callable[[], Awaitable[None]],
        size: BatchSize = USUAL,
        *,
        pauses: bool = False,
    ) -> None:
        self._runtime, self.execute, self._probe = runtime, execute, probe
        self._size, self._pauses = size, pauses
        self.is_busy = False
        self._queue = Queue()
        self._named: dict[str, Call] = {}
        self._idle: Waiter | None = None
        self._closing = False
        self._last_took, self._last_size, self._budget = 0.0, 0, size.after(())
        self._durations = deque[float](maxlen=size.looks_back)
        self._usually_takes = 0.0
        self._away_since: float | None = None  # when the running batch or probe was sent
        self._outage: StoreError | None = None

    async def submit(
        self, item: object, owner: Hashable = b"", cost: int = 1, starts: str | None = None
    ) -> Any:
        """Queue `item`, and return its result or raise its error. If the caller is cancelled, the
        item may still be carried out.

        `starts` marks a call that starts work, and gives it a name by which to `withdraw` it.
        """
        if self._closing:
            raise SupervisorClosed("the store is closed")
        call = Call(item, cost, self._runtime.waiter(), self._runtime.now())
        if starts is None:
            self._queue.finishing.add(owner, call)
        else:
            self._queue.starting.add(owner, call)
            self._named[starts] = call
        if not self.is_busy:
            self.is_busy = True
            wake(self._idle)
        try:
            result = await call.waiter
        except BaseException:
            call.withdraw()
            raise
        finally:
            if starts is not None:
                del self._named[starts]
        if isinstance(result, Exception):
            raise copy.copy(result)  # a copy has no context, where a driver's text could hide
        return result

    def withdraw(self, name: str) -> None:
        """If that call has yet to be sent, it never will be, and raises `Withdrawn`."""
        call = self._named.get(name)
        if call is not None and call.withdraw():
            wake(call.waiter, Withdrawn("its caller has left"))

    def backlog(self, owner: Hashable | None, now: float) -> float:
        """About how many seconds a new call of that owner's would wait."""
        batches = self._queue.cost_ahead_of(owner) / max(self._budget, self._last_size)
        away = 0 if self._away_since is None else now - self._away_since
        return max(away, batches * self._usually_takes)

    def close(self) -> None:
        """Let `run` return once the queue is empty."""
        self._closing = True
        wake(self._idle)

    async def run(self) -> None:
        try:
            while self._queue or not self._closing:
                if not self._queue:
                    self._queue.take_older(math.inf)  # clear out withdrawn calls
                    self.is_busy, self._idle = False, self._runtime.waiter()
                    await self._idle
                elif self._outage is not None:
                    await self._wait_out_outage()
                elif await self._send_batch() and self._pauses:
                    await anyio.sleep(min(self._last_took, _LONGEST_PAUSE_SECONDS))
        finally:
            self._closing = True
            self._fail_older(math.inf, SupervisorClosed("the store is closed"))

    async def _send_batch(self) -> bool:
        batch = self._queue.take(max(self._budget, self._size.least))
        if not batch:
            return False
        began = self._away_since = self._runtime.now()
        try:
            results = await self._attempt([call.item for call in batch])
        except BaseException:
            for call in batch:
                wake(call.waiter, CommitUnknown("the store closed during the call"))
            raise
        self._away_since = None
        if self._outage is None:
            self._last_took = self._runtime.now() - began
            self._durations.append(self._last_took)
            self._usually_takes = median_low(self._durations)
        else:  # a failure's time says nothing of the database's speed
            self._last_took = self._usually_takes = 0
        self._last_size, self._budget = len(batch), self._size.after(self._durations)
        for call, result in zip(batch, results, strict=True):
            wake(call.waiter, result)
        return True

    async def _attempt(self, items: list[Any]) -> Sequence[object]:
        if self._outage is not None:  # the outage began while a batch was being halved
            return [Unreachable(*self._outage.args)] * len(items)
        try:
            return await self.execute(items) or [None] * len(items)
        except (Unreachable, CommitUnknown) as error:
            self._outage = copy.copy(error)  # without the frames, which hold the items
            return [self._outage] * len(items)
        except StoreError as error:
            if len(items) == 1:
                return [error]
        except Exception as error:  # a bug must not leave every later caller waiting
            return [CommitUnknown(f"the store failed with {type(error).__name__}")] * len(items)
        # Nothing was written, and the fault may be one conversation's: find it by halving.
        half = len(items) // 2
        return [*await self._attempt(items[:half]), *await self._attempt(items[half:])]

    async def _wait_out_outage(self) -> None:
        """Probe once. If the probe fails quickly, the database is down, so fail every queued call.

        A silent database may yet answer, so meanwhile only overdue calls fail.
        """
        began = self._away_since = self._runtime.now()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._fail_the_overdue)
            try:
                await self._probe()
                self._outage = None
            except StoreError as error:
                self._outage = Unreachable(*error.args)
                if self._runtime.now() - began < PATIENCE_SECONDS / 2:
                    self._fail_older(math.inf, self._outage)
            tasks.cancel_scope.cancel()
        self._away_since = None

    async def _fail_the_overdue(self) -> None:
        while self._outage is not None:
            overdue = self._runtime.now() - PATIENCE_SECONDS
            self._fail_older(overdue, Unreachable(*self._outage.args))
            await anyio.sleep(_EXPIRY_SECONDS)

    def _fail_older(self, than: float, error: Exception) -> None:
        for call in self._queue.take_older(than):
            wake(call.waiter, error)
