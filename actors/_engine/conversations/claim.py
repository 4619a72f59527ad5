"""How an actor gets the lease for a request, when another worker may have it."""

from typing import TYPE_CHECKING

import anyio

from actors._engine.catalog.branches import Branches
from actors._engine.catalog.views import Views
from actors._engine.conversations.mailbox import Request
from actors._engine.observer import Skipped
from actors._errors import AlreadyCommitted, ConversationBusy
from actors._history.calls.decisions import matched, without_early
from actors._history.calls.deferrals import awaiting
from actors._history.log.state import State
from actors._leases.lease import Lease
from actors._leases.tickets import Ticket
from actors.stores._protocol import Withdrawn

if TYPE_CHECKING:
    from actors._engine.conversations.actor import Actor

# Even `if_busy="reject"` waits this long for a write or a stopped turn to end.
_HANDOVER_SECONDS = 2
_SHORTEST_PAUSE, _LONGEST_PAUSE_IF_NEXT, _LONGEST_PAUSE = 0.002, 0.025, 0.1


class OriginalIsRunning(ConversationBusy, Skipped):
    """A turn with the same key is running, and the request prefers following it to waiting."""


async def claim(actor: "Actor", lease: Lease, request: Request) -> bool:
    """Wait for the lease, and keep `actor.state` current. False if the caller left first."""
    worker, views, began = actor.shared.worker, actor.shared.views, None
    while actor.still_wants(request):
        try:
            granted = await worker.claim(lease)
        except Withdrawn:
            break
        state = actor.state = lease.state
        assert state is not None
        if granted:
            if lease.key_is_used:
                raise AlreadyCommitted
            return actor.still_wants(request)

        running = Ticket.parse(lease.running_elsewhere or "")
        if request.yields_to_original and running.key == request.key:
            raise OriginalIsRunning
        if request.is_checked_early() and lease.running_elsewhere:
            await check_before_if_busy(views, actor.owner, request, state, lease.key_is_used)
            if request.if_busy == "reject":
                raise ConversationBusy("a turn is running")
            if request.stops_others():
                await worker.make_way(actor.owner, lease.id, request.key)
        if request.if_busy == "stop":
            request.if_busy = "wait"  # a turn that begins after this request arrived is not stopped

        began = began or anyio.current_time()
        waited = anyio.current_time() - began
        if request.if_busy == "reject" and waited > _HANDOVER_SECONDS:
            raise ConversationBusy("another process still holds the conversation")
        longest = _LONGEST_PAUSE_IF_NEXT if lease.next_in_line else _LONGEST_PAUSE
        actor.mailbox.reader = actor.shared.runtime.waiter()
        with anyio.move_on_after(min(longest, max(_SHORTEST_PAUSE, waited / 8))):
            await actor.mailbox.reader
    return False


async def check_before_if_busy(
    views: Views, owner: str, request: Request, state: State, key_is_used: bool
) -> None:
    """Raise now if the request is bound to fail, before `if_busy` is applied.

    Such a request must not stop a running turn, or be told to try again later.
    """
    if key_is_used:
        raise AlreadyCommitted
    branches = Branches(views, owner, state)
    if request.instead_of is not None:
        await branches.find(request.instead_of)
    is_elsewhere = request.after is not None and not await branches.is_current(request.after)
    # On another branch, they are checked when the turn is entered.
    if (decisions := request.decisions) and not is_elsewhere:
        entries, waiting = state.window.entries, state.details.waiting
        if request.if_busy == "wait":
            decisions = without_early(decisions, entries, waiting)
        matched(decisions, awaiting(entries, waiting))
