"""Restores a conversation that is too large for one commit, and still as all or nothing.

It is created under an owner whom no caller can name, filled under one lease, and then handed to its
real owner in one step. Until then it expires unless that lease is alive, so if the worker dies, a
sweep erases what it left.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import anyio
from anyio.lowlevel import checkpoint

from actors._durations import SECOND
from actors._engine.catalog.catalog import Catalog
from actors._engine.settings import Settings
from actors._errors import (
    ActorsError,
    CommitUnknown,
    ConversationUnavailable,
    StoreError,
    TurnAborted,
)
from actors._features.handover.handovers import Handovers
from actors._history.log.entries import POSITION, Entry
from actors._history.log.records import Record
from actors._history.log.state import Change, State
from actors._history.transfer.contents import Contents
from actors._leases.lease import Lease
from actors._leases.worker import Worker
from actors.stores._protocol import STAGING, Arrival, Deletion, despite_locks

# How long a staged conversation may be idle, so that one late heartbeat does not end it.
_BETWEEN_COMMITS = 60 * SECOND
_TIDYING_SECONDS = 2
_CUT_SHORT = "the restore was cut short, and nothing was created"


class Staging:
    def __init__(
        self, worker: Worker, settings: Settings, catalog: Catalog, handovers: Handovers
    ) -> None:
        self._worker, self._settings = worker, settings
        self._catalog, self._handovers = catalog, handovers

    async def create(
        self, owner: str, name: str | None, contents: Contents, records: Sequence[Record]
    ) -> str:
        """As `Catalog.create`."""
        await self._catalog.check_name_is_free(owner, name)  # fail early, before the slow work
        empty = await self._catalog.stage(contents, records, _BETWEEN_COMMITS)
        lease = self._worker.lease(STAGING, empty.id, "write", None, self, empty)
        try:
            whole = await self._fill(lease, contents, records)
            await self._handovers.give_held(STAGING, empty.id, owner, self._arrival(name, whole))
        except BaseException as error:
            await self._discard(lease)
            if isinstance(error, ConversationUnavailable | TurnAborted):
                raise StoreError(_CUT_SHORT) from None
            raise
        finally:
            self._worker.abandon(lease)
        self._settings.log.info("conversation_created", conversation_id=empty.id)
        return empty.id

    def revoke(self, error: ActorsError) -> bool:
        """Do nothing. If the lease is lost, the next commit finds that out."""
        return False

    async def _fill(self, lease: Lease, contents: Contents, records: Sequence[Record]) -> Change:
        """Commit the contents in parts. Return the change that would have stored them at once."""
        worker, settings = self._worker, self._settings
        try:
            if not await worker.claim(lease):
                raise StoreError(_CUT_SHORT)
            for part in contents.parts():
                await worker.commit(lease, self._adding(lease, part), keep=True, partial=False)
                await checkpoint()  # the memory store never suspends
            whole = contents.first_change(
                lease.id, worker.now(), settings.lifetime, settings.retention, records
            )
            await worker.commit(lease, self._finishing(lease, whole), keep=True, partial=False)
        except CommitUnknown:  # whatever was written belongs to no real owner, and will be erased
            raise StoreError(_CUT_SHORT) from None
        return whole

    def _adding(self, lease: Lease, entries: Sequence[Entry]) -> Change:
        base, now = _state_of(lease), self._worker.now()
        state = replace(
            base,
            next_position=entries[-1][POSITION] + 1,
            version=base.version + 1,
            expiry=min(base.deadline, now + _BETWEEN_COMMITS),
        )
        return Change(base, state, now, entries, (), None, (), state.window, None)

    def _finishing(self, lease: Lease, whole: Change) -> Change:
        """Make the last commit, which stores everything but the messages.

        It includes the posts, and a handler must not find those under the staging owner. So from
        this commit on, the conversation lasts only as long as its lease.
        """
        base, now = _state_of(lease), self._worker.now()
        state = replace(whole.state, deadline=base.deadline, expiry=now, version=base.version + 1)
        state.details = state.details._replace(has_files=base.details.has_files)
        return replace(whole, base=base, state=state, time=now, inserted=(), metadata_edit=None)

    def _arrival(self, name: str | None, whole: Change) -> Arrival:
        return Arrival(
            name=None if name is None else name.encode(),
            updated=whole.time,
            idle_timeout=whole.state.idle_timeout,
            expiry=whole.state.expiry,
            goes_first=whole.recency is None,
        )

    async def _discard(self, lease: Lease) -> None:
        """Delete the staged conversation. This names the staging owner, so it cannot undo a
        handover whose reply was lost."""
        deletion = Deletion(lease.owner, lease.id, self._worker.now())
        with anyio.move_on_after(_TIDYING_SECONDS, shield=True), suppress(ActorsError):
            await despite_locks(lambda: self._worker.store.delete(deletion))


def _state_of(lease: Lease) -> State:
    assert lease.state is not None
    return lease.state
