"""The rules of leases. No I/O: each method makes a step, or judges what a step found.

A conversation's row names one *holder*, by a ticket that is never used twice. A store applies a
commit only if the holder is still the ticket that the commit expects. That check is the fence, and
it alone gives safety. A worker can freeze for an hour and wake believing that it holds the lease.
If anyone has taken over meanwhile, the holder has changed, can never change back, and the commit
does nothing. No clock is involved.

Everything else here is about progress:

- A lease lasts as long as its worker's heartbeat. Whoever wants the conversation and finds that the
  holder's worker has lapsed removes the holder. If that worker was only slow, it loses its turn and
  nothing more. If nobody wanted the conversation, it still commits.
- A claim that fails joins the row's line in the same step, and only the front of the line can take
  the lease. So a distant worker is not outrun by near ones. One that stays at the front of the line
  without taking a free lease is presumed dead, and loses its place.
- `stop` swaps the holder for the same ticket marked "stopped". The turn's commit then fails at the
  fence like any other, but its worker knows the new spelling, and can still store a partial reply.
- A claim whose reply was lost leaves a ticket that nobody uses, in a live worker's name. Those who
  wait for it keep notifying that worker, which frees any ticket of its own that is not in use.
"""

from dataclasses import dataclass
from typing import Protocol

from actors._errors import ActorsError, CommitUnknown, ConversationUnavailable, TurnAborted
from actors._history.log import metadata
from actors._history.log.records import TURN_KEY, Selection
from actors._history.log.state import NOTHING, Change, State
from actors._leases import receipts
from actors._leases.tickets import Ticket, is_turn, stopped
from actors.stores._steps import Claim, Commit, Found, Swap

_STUCK_SECONDS = 1  # a waiter asks at least ten times as often
_REPLY_LOST = "the reply to the commit was lost"


class Holder(Protocol):
    def revoke(self, error: ActorsError) -> bool:
        """Called when the lease is lost or stopped. Returns whether a turn was interrupted."""


@dataclass(slots=True, eq=False, repr=False)
class Lease:
    id: str
    owner: bytes
    ticket: str
    holder: Holder
    state: State | None  # the holder's cache, and once granted the current state
    key: str | None  # the digest of its request's idempotency key

    on_row: bool = False  # its ticket may be on the row, as the holder or in line
    granted: bool = False
    committing: bool = False
    in_doubt: bool = False  # a commit may or may not have happened, so `state` cannot be built on
    is_stopped: bool = False
    # Set when the heartbeat finds that the lease is lost or stopped.
    lost: ActorsError | None = None

    # What the last claim found.
    running_elsewhere: str | None = None  # the ticket of another worker's running turn
    key_is_used: bool = False
    was_refused: bool = False
    next_in_line: bool = False
    _obstacle: str = ""
    _obstacle_since: float = 0

    def claim(self, now: int) -> Claim:
        known = self.state or NOTHING
        return Claim(self.id, self.owner, now, self.ticket, known, probe_for(self.key))

    def refused(self, found: Found[State], seconds: float) -> Swap | None:
        """Note why the claim failed, and return the step that clears the way, if one is due."""
        obstacle = found.holder or found.waiting[0]
        if obstacle != self._obstacle:
            self._obstacle, self._obstacle_since = obstacle, seconds
        stuck = seconds - self._obstacle_since >= _STUCK_SECONDS
        # A worker has one actor for a conversation, so any other ticket of its own is left over.
        left_over = Ticket.parse(obstacle).worker == Ticket.parse(self.ticket).worker
        abandoned = bool(found.holder) and (left_over or not found.alive)
        self.running_elsewhere = found.holder if is_turn(found.holder) and not abandoned else None
        self.was_refused, self.next_in_line = True, found.waiting[0] == self.ticket

        if abandoned:
            return freeing(self.id, found.holder, notify=True)
        if not found.holder and (stuck or left_over or not found.alive):
            return Swap(self.id, None, leave=obstacle)
        if stuck:
            self._obstacle_since = seconds
            return Swap(self.id, None, notify=True)
        return None

    def commit(self, change: Change, keep: bool) -> Commit[Change]:
        """Make the commit's step. It fits only one version of the row, so a repeat does nothing."""
        return Commit(self.id, self.owner, change.time, self._as_holder(), keep, change)

    def took_effect(self, found: Found[State] | None, change: Change, partial: bool) -> bool:
        """Judge the answer to a commit. False means that `change` is ready for another attempt."""
        if found is None:
            raise CommitUnknown(_REPLY_LOST) if self.in_doubt else ConversationUnavailable()
        if found.swapped:
            return True

        after, current = change.state, found.state
        assert current is not None
        # An earlier attempt may have been applied, which would explain this refusal.
        if self.in_doubt:
            worker = Ticket.parse(self.ticket).worker
            happened = receipts.committed(current.receipts, worker, after.version)
            if happened is None:
                raise CommitUnknown(_REPLY_LOST)
            if happened:
                return True
            self.in_doubt = False  # whatever refused this attempt will refuse a late one too
        if (loss := self.loss(found)) and not (partial and self.is_stopped):
            raise loss
        if change.metadata_edit is not None:  # `update_metadata` may have got there first
            after.metadata = metadata.reapplied(*change.metadata_edit, current.metadata)
            after.metadata_version = current.metadata_version + 1
        return False

    def loss(self, found: Found[State] | None) -> ActorsError | None:
        """The error for a lease that the row shows to be lost or stopped, or None if it is held."""
        if found is None:
            return ConversationUnavailable()
        if found.holder == self.ticket:
            return None
        self.is_stopped = found.holder == stopped(self.ticket)
        return TurnAborted("stopped" if self.is_stopped else "lease_lost")

    def release(self) -> Swap:
        # Notify the holder's worker, because this waiter may be the only one to have met a ticket
        # that is no longer in use.
        return freeing(self.id, self._as_holder(), notify=self.running_elsewhere is not None)

    def _as_holder(self) -> str:
        return stopped(self.ticket) if self.is_stopped else self.ticket


def probe_for(key: str | None) -> Selection | None:
    return None if key is None else Selection(TURN_KEY, key)


def freeing(id: str, ticket: str, notify: bool = False) -> Swap:
    """Make the step that takes the ticket off the row, whether it is the holder or in line."""
    return Swap(id, None, expect=ticket, become="", leave=ticket, notify=notify)


def stopping(id: str, owner: bytes, now: int, ticket: str) -> Swap:
    return Swap(id, owner, now, expect=ticket, become=stopped(ticket), notify=True)
