"""Which posts a `clear` erases: those that were made before it was called.

A clear may wait a long time for its commit, and what is posted meanwhile must stay. No clock can
tell the two apart, since workers' clocks disagree. So at its call, a clear asks the store for the
last number that has been given to a post. It lets this worker's earlier posts land first, and this
worker's later posts wait for the answer.

`Supervisor.wake` is ordered in the same way. A turn's timers have no number, so they always go.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import anyio

from actors._engine.records import Records
from actors._errors import ActorsError, CommitUnknown
from actors._features.inbox.posts import ATTEMPTS, EXPIRY, POST, POST_KEY, RELEASED, TIMER, WOKEN
from actors._history.log.records import RecordChange, Selection
from actors._leases.tickets import Ticket
from actors.stores._protocol import Unreachable

Wait = Callable[[], Awaitable[object]]


class Cutoff:
    def __init__(
        self, records: Records, owner: str, id: str, earlier: list[Wait], is_handler: bool
    ) -> None:
        self._records, self._names = records, (owner, id)
        self._earlier, self._is_handler = earlier, is_handler
        self._number: int | None = None
        self._lock = anyio.Lock(fast_acquire=True)

    async def find_out(self) -> None:
        with suppress(ActorsError):  # whoever needs the number will ask again
            await self.number()

    async def number(self) -> int:
        # Lock even once the number is known, so that waiting posts keep their order.
        async with self._lock:
            if self._number is None:
                for wait in self._earlier:
                    await wait()
                try:  # an edit that changes nothing
                    edited = await self._records.edit(*self._names, RecordChange(), is_durable=True)
                except CommitUnknown as error:
                    raise Unreachable(*error.args) from None
                self._number, self._earlier = edited.numbered, []
            return self._number

    async def __call__(self, ticket: Ticket) -> Sequence[Selection]:
        """Return the records that the clear must keep.

        A handler that clears keeps its own attempt, so that it is run again if its worker dies.
        """
        later = await self.number() + 1
        # A later post may already be set aside, so also keep the records that are due in its place.
        spared = [Selection(kind, low=later) for kind in (POST, POST_KEY, TIMER, ATTEMPTS, EXPIRY)]
        spared.append(Selection(RELEASED))
        fired = Selection(WOKEN, low=0 if self._is_handler else later)
        # A timer that has fired is retried when `ATTEMPTS` is due, so that record stays with it.
        if self._is_handler or (await self._records.read(*self._names, fired)).records:
            spared += fired, Selection(ATTEMPTS)
        return spared
