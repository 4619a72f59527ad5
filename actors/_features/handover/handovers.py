"""A handover is one fenced step of the store's, made by a request that queues like any write.

The request holds the lease, so the turns ahead of it have committed, and none is running. Every
call names its owner and the store checks that, so afterwards nobody needs to be told: the old
owner's next claim, read or poll finds nothing, on whichever worker.

If the store's reply is lost, the step is sent again, which is harmless since it ends the lease that
it needs. The row's receipts then say whether it landed. The handover signs them with a name of its
own, since the new owner's commits may come through this same worker, and would replace the worker's
signature.
"""

from contextlib import suppress
from functools import partial

from anyio.lowlevel import checkpoint

from actors._engine.conversations.mailbox import Write
from actors._engine.conversations.roster import Roster
from actors._engine.hooks import Hooks
from actors._engine.settings import Settings
from actors._errors import (
    CapacityReached,
    CommitUnknown,
    ConversationUnavailable,
    NameTaken,
    StoreError,
    SupervisorClosed,
    TurnAborted,
)
from actors._history.log.draft import Draft
from actors._leases import receipts
from actors._leases.lease import Lease
from actors._leases.tickets import Ticket
from actors._leases.worker import Worker, new_worker_id
from actors._retry import Attempts
from actors.stores._protocol import Arrival, Handed, Handover, despite_locks

_AS_IT_IS = Arrival()
_PATIENCE_SECONDS = 5  # to learn what became of a step whose reply was lost


class Handovers:
    def __init__(self, worker: Worker, settings: Settings, roster: Roster, hooks: Hooks) -> None:
        self._worker, self._settings, self._roster, self._hooks = worker, settings, roster, hooks

    async def give(self, owner: str, id: str, to: str, arrival: Arrival = _AS_IT_IS) -> None:
        """Queue for the lease, and then do as `give_held` does."""
        is_under_way = False

        async def edit(draft: Draft) -> bool:
            nonlocal is_under_way
            is_under_way = True
            if to != owner:
                await self.give_held(owner, id, to, arrival)
            return False  # there is nothing more to commit

        try:
            await self._roster.ask(owner, id, Write(edit))
        except SupervisorClosed:
            if is_under_way:
                raise CommitUnknown("the supervisor shut down during the transfer") from None
            raise

    async def give_held(self, owner: str, id: str, to: str, arrival: Arrival = _AS_IT_IS) -> None:
        """Hand over a conversation whose lease this worker holds, which ends the lease.

        The `edit` of a `Write` that calls this must therefore return False.

        Raises `NameTaken`, `CapacityReached`, and whatever a commit may raise. After any error but
        `CommitUnknown`, nothing has changed.
        """
        lease, is_swept = self._worker.held.get(id), False
        # Our lease lapsed, and another worker gave the conversation away.
        if lease is None or lease.owner != owner.encode():
            raise ConversationUnavailable
        while (outcome := await self._step(lease, to, arrival)) != "done":
            if outcome == "unavailable":
                raise ConversationUnavailable
            if outcome == "fenced":
                raise TurnAborted("lease_lost")
            if is_swept and outcome == "name":
                raise NameTaken
            if is_swept:
                self._settings.log.info("capacity_reached")
                raise CapacityReached(setting="max_per_owner", limit=self._settings.max_per_owner)
            # Expired conversations must not count against a cap or keep a name, so remove any that
            # the sweep has not reached yet.
            is_swept = not any([await make_room() for make_room in self._hooks.make_room])
            await checkpoint()
        lease.on_row = False
        self._roster.forget(owner, [id])
        if arrival.expiry is not None:
            for hook in self._hooks.after_create:
                hook(arrival.expiry)

    async def _step(self, lease: Lease, to: str, arrival: Arrival) -> str:
        """Send the handover and return its `Handed.outcome`, even if the first answer is lost."""
        assert lease.state is not None
        signer, version = new_worker_id(), lease.state.version + 1
        signed = receipts.signed(lease.state.receipts, signer, version)
        most, now = self._settings.max_per_owner, self._worker.now()
        step = Handover(
            lease.id, lease.owner, now, lease.ticket, to.encode(), signed, most, arrival
        )
        try:
            return (await self._send(step)).outcome
        except CommitUnknown as error:
            failure = error
        handed = await self._resend(step)
        if handed is None or handed.receipts is None:
            raise failure
        happened = receipts.committed(handed.receipts, signer, version)
        if happened is None:
            raise failure
        return "done" if happened else handed.outcome

    async def _resend(self, step: Handover) -> Handed | None:
        """Resend until an answer shows that the first attempt can no longer be applied.

        Returns None if the store stays unreachable.
        """
        async for _ in Attempts(seconds=_PATIENCE_SECONDS, longest_pause=0.1):
            with suppress(StoreError):
                handed = await self._send(step)
                if handed.outcome not in ("name", "max_per_owner"):
                    return handed
                # The name or the place may become free while the first attempt is still on its way,
                # so fence the lease before asking again.
                await self._worker.fence(step.id, Ticket.parse(step.ticket).id)
        return None

    async def _send(self, step: Handover) -> Handed:
        return await despite_locks(partial(self._worker.store.hand_over, step))
