"""One supervisor's dealings with the store: it sends the steps that `lease.py` makes.

It adds what needs a clock: trying again when a row is locked or a reply is lost, and for how long.
"""

import secrets
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import count
from typing import Protocol

import anyio

from actors._durations import SECOND
from actors._errors import (
    ActorsError,
    CommitUnknown,
    ConversationUnavailable,
    StoreError,
    TurnAborted,
)
from actors._history.log.state import NOTHING, Change, State
from actors._leases import receipts
from actors._leases.lease import Holder, Lease, freeing, probe_for, stopping
from actors._leases.tickets import Purpose, Ticket, is_turn, stopped
from actors._retry import Attempts
from actors._runtime import Waiter, wake
from actors.stores._protocol import Backend, Excerpt, Locked, LogRead, Unreachable, despite_locks
from actors.stores._steps import Found, Look, Step

_COMMIT_PATIENCE_SECONDS = 5  # a reply that cost money is worth waiting out a restart for
_LONGEST_COMMIT_SECONDS = 11.5  # but do not wait for a second timeout if the store is silent
_LEAST_RETRY_SECONDS = 1.5
_MERGE_ATTEMPTS = 100
_STOP_ATTEMPTS = 3
_LATEST_LANDING = 15 * SECOND  # how late a request may still be applied after its connection breaks
# Beyond this, an unused ticket stays until a waiter sends a notice about it.
_MOST_ROWS_TO_CHECK = 100_000


class WholeMessages(Backend, Protocol):
    """A store as the engine sees it. Messages come with their files, unless a read says not."""

    def exchange(
        self, step: Step[Change], files: bool = True
    ) -> Awaitable[Found[State] | None]: ...

    async def read_log(self, read: LogRead, files: bool = True) -> Excerpt | None: ...


def new_worker_id() -> str:
    return secrets.token_urlsafe(9)


class Worker:
    def __init__(self, id: str, store: WholeMessages, now: Callable[[], int]) -> None:
        self.id = id
        self.store = store
        self.leases: dict[str, Lease] = {}  # by ticket: every one that is claimed or held
        self.held: dict[str, Lease] = {}  # by conversation
        # The ids of the conversations whose rows the heartbeat should look at.
        self.rows_to_check: set[str] = set()
        self.heartbeat: Waiter | None = None  # what the heartbeat's task is sleeping on
        self._lost_claims: deque[tuple[int, str]] = deque(maxlen=_MOST_ROWS_TO_CHECK)
        self.now = now
        self._serials = count()

    def lease(
        self,
        owner: str,
        id: str,
        purpose: Purpose,
        key: str | None,
        holder: Holder,
        cached: State | None,
    ) -> Lease:
        """Make a lease to claim. End it with a last `commit`, with `release` or with `abandon`."""
        ticket = f"{self.id}.{next(self._serials)}.{purpose}.{key or ''}"
        lease = self.leases[ticket] = Lease(id, owner.encode(), ticket, holder, cached, key)
        return lease

    async def claim(self, lease: Lease) -> bool:
        """Take the lease, or else a place in line. Either way, bring `lease.state` up to date."""
        was_on_row, lease.on_row = lease.on_row, True
        try:
            found = await self._exchange(lease.claim(self.now()))
            if found is None:
                raise ConversationUnavailable
            lease.state, lease.key_is_used = found.state or lease.state, found.has_record
            if found.swapped:
                lease.granted, lease.running_elsewhere, self.held[lease.id] = True, None, lease
            elif step := lease.refused(found, anyio.current_time()):
                was_on_row = True
                await self._exchange(step)
        except (ConversationUnavailable, Unreachable, Locked):
            lease.on_row = was_on_row
            raise
        except CommitUnknown as error:  # it was only the claim, and no message was at stake
            self._lost_claims.append((self.now() + _LATEST_LANDING, lease.id))
            raise Unreachable(*error.args) from None
        return lease.granted

    async def commit(self, lease: Lease, change: Change, keep: bool, partial: bool) -> None:
        """Make `change.state` the conversation's, and end the lease unless told to `keep` it.

        Raises `TurnAborted` if the lease is lost, or if it is stopped and this is not `partial`.
        """
        if lease.in_doubt:
            raise CommitUnknown("the reply to an earlier commit was lost")
        if lease.is_stopped and not partial:
            raise TurnAborted("stopped")
        after = change.state
        after.receipts = receipts.signed(change.base.receipts, self.id, after.version)
        lease.committing = True
        try:
            began = time.monotonic()
            for _ in range(_MERGE_ATTEMPTS):
                step = lease.commit(change, keep)
                try:
                    found = await self._exchange(step)
                except StoreError as error:
                    found = await self._resend_commit(lease, step, began, error)
                if lease.took_effect(found, change, partial):
                    break
            else:
                raise StoreError("the conversation's metadata keeps changing")
        finally:
            lease.committing = False
        lease.state, lease.in_doubt = after, False
        if not keep:
            lease.on_row = False
            self.abandon(lease)

    async def _resend_commit(
        self, lease: Lease, step: Step[Change], began: float, failure: StoreError
    ) -> Found[State] | None:
        """Resend a commit until the store answers. It fits one version, so a repeat is harmless."""
        lease.in_doubt |= isinstance(failure, CommitUnknown)
        time_left = _LONGEST_COMMIT_SECONDS - (time.monotonic() - began)
        # If in doubt, still try briefly: a new connection may answer at once.
        if time_left < _LEAST_RETRY_SECONDS:
            time_left = _LEAST_RETRY_SECONDS if lease.in_doubt else 0
        attempts = Attempts(seconds=min(time_left, _COMMIT_PATIENCE_SECONDS), longest_pause=0.1)
        with anyio.move_on_after(time_left) as waiting:
            async for _ in attempts:
                if not time_left or not isinstance(failure, Unreachable | CommitUnknown):
                    break
                try:
                    return await self._exchange(self._afresh(step))
                except StoreError as error:
                    failure = error
                    lease.in_doubt |= isinstance(error, CommitUnknown)
        lease.in_doubt |= waiting.cancelled_caught
        raise (CommitUnknown(*failure.args) if lease.in_doubt else failure) from None

    async def release(self, lease: Lease) -> ActorsError | None:
        """Give up the lease or the place in line. If the store fails, return the error, and leave
        the ticket for the heartbeat to free."""
        try:
            while lease.on_row:
                found = await self._exchange(lease.release())
                lease.on_row = found is not None and found.holder == stopped(lease.ticket)
                lease.is_stopped = True
        except ActorsError as error:
            return error
        finally:
            self.abandon(lease)
        return None

    def abandon(self, lease: Lease) -> None:
        """Forget the lease without calling the store. The heartbeat frees any leftover ticket."""
        self.leases.pop(lease.ticket, None)
        if self.held.get(lease.id) is lease:
            del self.held[lease.id]
        if lease.on_row and len(self.rows_to_check) < _MOST_ROWS_TO_CHECK:
            self.rows_to_check.add(lease.id)
            wake(self.heartbeat)

    def recheck_lost_claims(self) -> None:
        """Look again where a claim got no answer, as it may have landed after the first look."""
        while self._lost_claims and self._lost_claims[0][0] <= self.now():
            _, id = self._lost_claims.popleft()
            self.rows_to_check.add(id)

    async def read(self, owner: str, id: str, cached: State | None) -> State:
        known = cached or NOTHING
        found = await self._look(Look(id, owner.encode(), self.now(), known))
        return found.state or known

    async def has_used(self, owner: str, id: str, key: str) -> bool:
        found = await self._look(Look(id, owner.encode(), self.now(), probe=probe_for(key)))
        return found.has_record

    async def stop(
        self, owner: str, id: str, spare_key: str | None = None, only: str | None = None
    ) -> tuple[bool, str]:
        """Mark the running turn as stopped, unless its key is `spare_key` or its id is not `only`.

        Returns whether a live worker's turn was stopped, and the ticket that stays on the row until
        that turn has ended, or "" if there is nothing to wait for.
        """
        found = await self._look(Look(id, owner.encode(), self.now()))
        async for _ in Attempts(_STOP_ATTEMPTS):  # a turn may end and another begin between steps
            ticket = Ticket.parse(found.holder)
            if only not in (None, ticket.id):
                return False, ""
            if not is_turn(found.holder) or ticket.key == spare_key:
                break
            # Stop the turn even if its worker has lapsed: it may be only slow, and could still
            # commit.
            alive = found.alive
            found = await self._look(stopping(id, owner.encode(), self.now(), found.holder))
            if found.swapped:
                return alive, found.holder if alive else ""
        ending = found.alive and Ticket.parse(found.holder).purpose == "stopped"
        return False, found.holder if ending else ""

    async def make_way(self, owner: str, id: str, key: str | None) -> None:
        """Stop the running turn to make way for a new request, unless the two have the same key."""
        try:
            await self.stop(owner, id, spare_key=key)
        except CommitUnknown as error:  # none of the request's messages was at stake
            raise Unreachable(*error.args) from None

    async def fence(self, id: str, lease_id: str) -> None:
        """Take the lease off the row, so that it can never commit again."""
        found = await self._exchange(Look(id, None))
        while found is not None and Ticket.parse(found.holder).id == lease_id:
            found = await self._exchange(freeing(id, found.holder, notify=True))

    async def until_gone(self, id: str, holder: str) -> None:
        """Wait until `holder` no longer holds the lease. The caller must set a timeout."""
        while (found := await self._exchange(Look(id, None))) and found.holder == holder:
            await anyio.sleep(0.02)

    async def _look(self, step: Step[Change]) -> Found[State]:
        found = await self._exchange(step)
        if found is None:
            raise ConversationUnavailable
        return found

    async def _exchange(self, step: Step[Change]) -> Found[State] | None:
        try:
            return await self.store.exchange(step)
        except Locked:
            pass
        return await self._once_unlocked(step)

    async def _once_unlocked(self, step: Step[Change]) -> Found[State] | None:
        # This is its own method, or `_exchange` would make the closure's cells for every step.
        return await despite_locks(lambda: self.store.exchange(self._afresh(step)))

    def _afresh(self, step: Step[Change]) -> Step[Change]:
        """Refresh the step's `now`, so that a delayed commit cannot get past the deadline."""
        return replace(step, now=self.now()) if self.now() - step.now >= SECOND else step
