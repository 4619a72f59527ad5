"""`delete` and `delete_all`: the store's part, and then this worker's own actors and cache."""

from functools import partial

from actors._engine.conversations.roster import Roster
from actors._engine.settings import Settings
from actors._errors import ConversationUnavailable
from actors._features.erasure.sweeper import Sweeper
from actors.stores._protocol import SLICE_CONVERSATIONS, Backend, Deletion, despite_locks


class Deletions:
    def __init__(self, store: Backend, settings: Settings, roster: Roster, sweeper: Sweeper):
        self._store, self._settings, self._roster, self._sweeper = store, settings, roster, sweeper

    async def delete(self, owner: str, id: str) -> None:
        if not await self._end_access(owner, id):
            raise ConversationUnavailable
        self._roster.forget(owner, [id])
        self._settings.log.info("conversation_deleted", conversation_id=id)

    async def delete_all(self, owner: str) -> int:
        """Access ends in one step, however many there are. Erasure follows in slices."""
        try:
            count = await self._end_access(owner, None)
            # With more than one slice, a running turn would otherwise go on until its slice was
            # erased.
            if count > SLICE_CONVERSATIONS:
                await self._roster.forget_unavailable(owner)
            await self._sweeper.erase(owner.encode(), partial(self._roster.forget, owner))
        except BaseException:
            self._sweeper.expect(0)  # the sweep finishes the erasure, here or in another worker
            raise
        return count

    async def _end_access(self, owner: str, id: str | None) -> int:
        now = self._settings.clock._wall
        return await despite_locks(lambda: self._store.delete(Deletion(owner.encode(), id, now())))
