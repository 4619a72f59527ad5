"""One query keeps all of a worker's leases alive, and fetches the notices sent to it.

A notice with no subject holds only a conversation's id, and means "look at this row". So getting
one twice does no harm, and when some may have been lost it is enough to look at every row that this
worker holds. A notice that has a subject is for a feature, and its sender repeats it if it must.
"""

import math
from collections.abc import Callable

import anyio

from actors._durations import NEVER, SECOND
from actors._errors import ActorsError
from actors._leases.lease import freeing
from actors._leases.tickets import Ticket
from actors._leases.worker import Worker
from actors._runtime import Runtime, Waiter, wake
from actors.stores._steps import Look

_NEWS_SECONDS = 0.25  # how often a worker that holds a lease polls for notices
_BEATS_IN_A_LEASE = 5
_REVIEWS_AT_ONCE = 500


class Heartbeat:
    def __init__(
        self,
        worker: Worker,
        lease: int,
        runtime: Runtime,
        on_time: Callable[[int, int], None],  # told the store's time, and how stale that may be
        on_notice: Callable[[str, str], None],  # told the conversation's id and the subject
    ) -> None:
        self._worker = worker
        self._lease = lease
        self._runtime = runtime
        self._renewal_seconds = lease / SECOND / _BEATS_IN_A_LEASE
        self._on_time, self._on_notice = on_time, on_notice
        self._renew_at = self._lapses_at = 0.0
        self._has_news = False
        self._next_review: Waiter | None = None

    def hurry(self) -> None:
        """Beat at once, because a notice is waiting."""
        self._has_news = True
        wake(self._worker.heartbeat)

    async def beat(self) -> None:
        worker, self._has_news, began = self._worker, False, anyio.current_time()
        lapses_at, self._lapses_at = self._lapses_at, -math.inf  # a failure counts as a lapse
        store_time, notices = await worker.store.heartbeat(worker.id, self._lease)
        if store_time is not None:
            self._on_time(store_time, round((anyio.current_time() - began) * SECOND))
        for _, conversation_id, subject in notices:
            if subject is None:
                worker.rows_to_check.add(conversation_id)
            else:
                self._on_notice(conversation_id, subject)
        # Notices may have been lost: a sweep deletes those of a lapsed worker, and a failed beat
        # may have consumed some. So check every held row.
        if anyio.current_time() >= lapses_at:
            worker.rows_to_check.update(worker.held)
        self._lapses_at = began + self._lease / SECOND
        self._renew_at = began + self._renewal_seconds
        worker.recheck_lost_claims()
        if worker.rows_to_check:
            wake(self._next_review)

    async def run(self, polls: bool) -> None:
        """Beat until cancelled. Without `polls`, the store calls `hurry` when a notice comes."""
        worker = self._worker
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._check_rows)  # in its own task, so that it never delays a beat
            while True:
                if not self._has_news:
                    # A row may need checking again after its first review.
                    must_tick = polls or worker.rows_to_check
                    worker.heartbeat = self._runtime.waiter()
                    pause = min(_NEWS_SECONDS, self._renewal_seconds) if must_tick else math.inf
                    with anyio.move_on_after(pause):
                        await worker.heartbeat
                renewal_is_due = self._lease != NEVER and anyio.current_time() >= self._renew_at
                if self._has_news or worker.held or worker.rows_to_check or renewal_is_due:
                    try:
                        await self.beat()
                    except ActorsError:
                        continue  # a store that fails ends no turn, since commits are fenced

    async def _check_rows(self) -> None:
        worker = self._worker
        while True:
            self._next_review = self._runtime.waiter()
            await self._next_review
            # The answer to a claim or a commit may still be on its way, and be older than the
            # notice. Those rows stay in the set, to be checked again.
            unsettled = {
                lease.id
                for lease in worker.leases.values()
                if lease.committing or not lease.granted
            }
            ids, worker.rows_to_check = list(worker.rows_to_check), worker.rows_to_check & unsettled
            for first in range(0, len(ids), _REVIEWS_AT_ONCE):
                async with anyio.create_task_group() as reviews:
                    for id in ids[first : first + _REVIEWS_AT_ONCE]:
                        reviews.start_soon(self._review, id)

    async def _review(self, id: str) -> None:
        """Tell the holder what has become of its lease, and free the tickets that nobody holds."""
        worker = self._worker
        lease = worker.held.get(id)
        try:
            found = await worker.store.exchange(Look(id, None))
            if lease is not None and worker.held.get(id) is lease:
                if lease.committing:
                    worker.rows_to_check.add(id)
                elif loss := lease.loss(found):
                    lease.lost = loss
                    lease.holder.revoke(loss)
            for text in (found.holder, *found.waiting) if found else ():
                ticket = Ticket.parse(text)
                in_use = {text, str(ticket._replace(purpose="turn"))} & worker.leases.keys()
                if ticket.worker == worker.id and not in_use:
                    await worker.store.exchange(freeing(id, text))
        except ActorsError:
            worker.rows_to_check.add(id)
