"""One query keeps all of a worker's leases alive, and fetches its news.

A piece of news is only a conversation's id, which says "look at this row". So it does no harm to
get one twice, and when some may have been lost it is enough to look at every row that is held.
News that has a subject is for a feature, and its sender will ask again if it must.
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

_NEWS_SECONDS = 0.25  # how often a worker that holds a lease asks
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
        """There is news."""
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
        # A sweep takes a lapsed worker's notices with it, as an answer that is lost does.
        if anyio.current_time() >= lapses_at:
            worker.rows_to_check.update(worker.held)
        self._lapses_at = began + self._lease / SECOND
        self._renew_at = began + self._renewal_seconds
        worker.recheck_lost_claims()
        if worker.rows_to_check:
            wake(self._next_review)

    async def run(self, polls: bool) -> None:
        """Without `polls`, the store calls `hurry` whenever there is news."""
        worker = self._worker
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._check_rows)  # apart, so that it never delays a beat
            while True:
                if not self._has_news:
                    must_tick = (
                        polls or worker.rows_to_check
                    )  # a doubt may outlast its first review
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
            # The reply to a claim or a commit may be on its way, and older than the news.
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
