"""`delete` and `delete_all`: the store's part, and then this worker's own actors and cache."""

from functools import partial

from actors._engine.conversations.roster import Roster
from actors._engine.shared import Shared
from actors._errors import ConversationUnavailable
from actors._features.erasure.sweeper import Sweeper
from actors._leases.worker import despite_locks
from actors.stores._protocol import SLICE_CONVERSATIONS, Deletion


async def delete(shared: Shared, roster: Roster, owner: str, id: str) -> None:
    if not await _end_access(shared, owner, id):
        raise ConversationUnavailable
    roster.forget(owner, [id])
    shared.settings.log.info("conversation_deleted", conversation_id=id)


async def delete_all(shared: Shared, roster: Roster, sweeper: Sweeper, owner: str) -> int:
    """Access ends in one step, however many there are. Erasure follows in slices."""
    try:
        count = await _end_access(shared, owner, None)
        if count > SLICE_CONVERSATIONS:  # so a running turn would have to wait for its slice
            await roster.forget_unavailable(owner)
        await sweeper.erase(owner.encode(), partial(roster.forget, owner))
    except BaseException:
        sweeper.expect(0)  # which finishes the job, as any other worker's would
        raise
    return count


async def _end_access(shared: Shared, owner: str, id: str | None) -> int:
    clock = shared.settings.clock
    return await despite_locks(
        lambda: shared.store.delete(Deletion(owner.encode(), id, clock._wall()))
    )
