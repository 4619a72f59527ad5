"""Decides when the store is so far behind that a new request is refused.

A long queue is right for a script, which waits for all its calls however long they take. It is
wrong for callers who give up: each waits nearly as long as it can bear, the store works for those
who are about to leave, and nobody is served. They are better off with a quick refusal.

If `max_backlog` is set, that is the limit. Otherwise the limit is learnt from the callers. Refusals
begin once enough of them are cancelled while the store is behind, and end when the store has kept
up for a while. A reply runs on after its client has gone, so the worker never sees that client give
up. A new reply therefore has a limit even when none has been learnt.

A request adds to the backlog only when its actor runs, in the next pass of the event loop. Under a
flood, one pass can bring thousands. If all were let in whenever the backlog dipped, it would swing
between nothing and many seconds. So while the worker is refusing, each pass has a quota.
"""

from actors._durations import NEVER, SECOND
from actors._engine.shared import Shared
from actors._runtime import Runtime

_USUAL_BACKLOG = SECOND // 2
_REPLY_BACKLOG = SECOND
_PERIOD = SECOND  # how long cancellations are counted before the count starts again
_FEWEST_LEAVERS, _SHARE_OF_LEAVERS = 10, 0.1  # so that a few cancellations change nothing
_SHORTEST_TREND = SECOND // 4  # so that one task group's cancellation changes nothing either
# A learnt limit is lifted after this long without a refusal or a burst of cancellations.
_CALM = 2 * SECOND
_MOST_IN_A_PASS = 512


class Admission:
    def __init__(self, shared: Shared) -> None:
        self._store, self._clock = shared.worker.store, shared.settings.clock
        self._setting = shared.settings.max_backlog
        self.limit = NEVER if self._setting is None else self._setting  # the limit now in force
        self.served = 0  # requests answered in this period; `_left` counts the cancelled ones
        self._left = self._counting_since = self._calm_at = 0
        self._quota = _Quota(shared.runtime)

    def overload(self, owner: str | None, *, is_for_a_reply: bool = False) -> float:
        """Return the backlog in seconds if this owner's new request must be refused, or else 0.

        Owners take turns at the store, so one who floods it is refused long before the others.
        """
        now = self._clock._monotonic()
        is_refusing = now < self._calm_at
        if self._setting is None and not is_refusing:
            self.limit = NEVER
        limit = self.limit
        if is_for_a_reply and self._setting is None:
            limit = min(limit, _REPLY_BACKLOG)
        if limit == NEVER:
            return 0
        backlog = self._store.backlog(None if owner is None else owner.encode())
        if backlog * SECOND > limit:
            if owner is not None:
                self._calm_at = now + _CALM
            return backlog
        if is_refusing and owner is not None and not self._quota.take(owner):
            return limit / SECOND
        return 0

    def caller_left(self) -> None:
        """Count a caller that was cancelled while it waited, and set a limit if many were."""
        if self._setting is not None or self._store.backlog(None) * SECOND <= _USUAL_BACKLOG:
            return
        now = self._clock._monotonic()
        if not self._left or now - self._counting_since >= _PERIOD:
            self._counting_since, self._left, self.served = now, 0, 0
        self._left += 1
        are_many = self._left >= max(_FEWEST_LEAVERS, _SHARE_OF_LEAVERS * self.served)
        if are_many and now - self._counting_since >= _SHORTEST_TREND:
            self.limit, self._calm_at = _USUAL_BACKLOG, now + _CALM


class _Quota:
    """Counts the requests that are let in during one pass of the event loop."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._reset()

    def take(self, owner: str) -> bool:
        # An owner's first request is counted only against other owners' first requests, so that a
        # few who flood the worker cannot shut out the rest.
        if (self._requests if owner in self._owners else len(self._owners)) >= _MOST_IN_A_PASS:
            return False
        if not self._requests:
            self._runtime.call_from_thread(self._reset)  # it runs in the next pass
        self._requests += 1
        self._owners.add(owner)
        return True

    def _reset(self) -> None:
        self._requests, self._owners = 0, set[str]()
