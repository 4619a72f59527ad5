"""A running supervisor's actors: the roster finds or starts each, and cleans up when it exits.

Actors are filed under owner and id together. A stranger therefore gets an actor of their own,
which the store turns away, and never comes near the owner's mailbox.
"""

import contextvars
from collections.abc import Sequence
from contextlib import suppress

import anyio

from actors._durations import NEVER, SECOND
from actors._engine.conversations.actor import Actor
from actors._engine.conversations.admission import Admission
from actors._engine.conversations.cache import StateCache
from actors._engine.conversations.claim import OriginalIsRunning, check_before_if_busy
from actors._engine.conversations.mailbox import Request
from actors._engine.names import checked_id, checked_owner
from actors._engine.shared import Shared
from actors._engine.turns.state import TurnState
from actors._errors import (
    ActorsError,
    ConversationBusy,
    ConversationUnavailable,
    Overloaded,
    StoreError,
    SupervisorClosed,
    TurnAborted,
)
from actors._history.log.state import State
from actors._runtime import Waiter, wake

_LAST_COMMITS_SECONDS = 5
_STOP_SECONDS = 2

# The tickets of the turns that the current code runs inside. A child task inherits them.
entered_turns = contextvars.ContextVar[tuple[str, ...]]("entered_turns", default=())


class Roster:
    def __init__(self, shared: Shared, cache: StateCache) -> None:
        self.shared = shared
        self.accepting = True
        self.actors: dict[tuple[str, str], Actor] = {}
        self.admission = Admission(shared)
        self._cache = cache
        # Actors run in this context. In its first caller's, an actor would log that request's
        # fields for ever.
        self._context = contextvars.copy_context()
        self._on_exit = self._after_exit  # bound once, so that all actors share one object
        self._emptied: Waiter | None = None

    def if_accepting(self) -> "Roster":
        if not self.accepting:
            raise SupervisorClosed("the supervisor is shutting down")
        return self

    async def ask(self, owner: object, conversation_id: object, request: Request) -> Actor:
        """Queue the request, and wait until it is answered or, for a turn, granted."""
        if self.admission.limit != NEVER and request.may_be_refused():
            self.check_backlog(checked_owner(owner))
        actor = self._actor_for(owner, conversation_id)
        if actor.mailbox:
            actor = await self._admit(actor, request)
        request.waiter = self.shared.runtime.waiter()
        actor.mailbox.put(request)
        try:
            await request.waiter
        except BaseException:
            actor.abandon(request)
            self.admission.caller_left()
            raise
        self.admission.served += 1
        request.waiter = None  # one object fewer for each open turn
        if request.error is not None:
            try:
                raise request.error
            finally:
                # Break the reference cycle, or a flood of refusals would burden the garbage
                # collector.
                request.error = None
        return actor

    async def _admit(self, actor: Actor, request: Request) -> Actor:
        """Apply `if_busy` and the mailbox's size to a request that has others ahead of it.

        Raises if the request is refused, and otherwise returns the actor to queue it with.
        """
        names = actor.owner, actor.id
        self.check_not_holding(*names)
        _check_for_original(actor, request)
        if request.is_checked_early() and actor.has_turn_ahead():
            # An open turn's cached state can be stale, if a save's answer is on its way or the
            # lease is lost. So read the store, or a message that exists could be reported as
            # missing.
            must_ask = request.instead_of or request.after or request.decisions
            state = await (self.peek(*names) if must_ask else self._state(actor))
            is_used = request.key and await self.shared.worker.has_used(*names, request.key)
            await check_before_if_busy(
                self.shared.views, actor.owner, request, state, bool(is_used)
            )
            # Check again, since the mailbox may have changed during the awaits.
            is_retry = _check_for_original(actor, request)
            if request.if_busy == "reject":
                raise self._busy(actor, ConversationBusy("a turn is running"))
            stops = request.stops_others() and not is_retry
            await self._check_room(actor, leaving=stops and bool(actor.open_turn()))
            if stops and not self._stop_here(*names):
                await self.shared.worker.make_way(*names, request.key)
            request.if_busy = "wait"  # a turn that begins after this request arrived is not stopped
            actor = self.if_accepting()._actor_for(*names)  # the actor may have retired meanwhile
            _check_for_original(actor, request)
        if request.takes_room:
            await self._check_room(actor)
        return actor

    def check_backlog(
        self, owner: str, id: str | None = None, *, is_for_a_reply: bool = False
    ) -> None:
        """Raise `Overloaded` if the store is too far behind for a new request of this owner's.

        A call about a conversation whose turn is open in this worker is let through. It may come
        from that turn, and work that has begun should finish.
        """
        backlog = self.admission.overload(owner, is_for_a_reply=is_for_a_reply)
        if backlog and not (id and self.lease_of_open_turn(owner, id)):
            raise Overloaded(backlog)

    def note_entry(self, turn: TurnState) -> None:
        """Record in `entered_turns` that the current task is inside this turn.

        A turn may be left from another task, which cannot change this task's context. So the
        tickets of ended turns are dropped here, at the next entry.
        """
        outer = [ticket for ticket in entered_turns.get() if ticket in self.shared.worker.leases]
        entered_turns.set((*outer, turn.ticket))

    def check_not_holding(self, owner: str, id: str) -> None:
        actor = self.actors.get((owner, id))
        turn = actor.open_turn() if actor else None  # this call revokes an overdue turn
        task = self.shared.runtime.current_task()
        if turn is not None and (turn.task is task or turn.ticket in entered_turns.get()):
            raise RuntimeError(
                "this task runs inside the conversation's turn, so the call could wait for ever; "
                "use the turn's own methods, or peek"
            )

    def lease_of_open_turn(self, owner: str, id: str) -> str | None:
        actor = self.actors.get((owner, id))
        turn = actor.open_turn() if actor else None
        return turn.lease_id if turn else None

    async def _check_room(self, actor: Actor, leaving: bool = False) -> None:
        size = self.shared.settings.mailbox_size
        if len(actor.mailbox) <= size:
            return  # skip the count below, which visits every request
        if sum(other.takes_room for other in actor.mailbox) - leaving > size:
            await self._state(actor)  # only the owner of a live conversation may hear "busy"
            raise self._busy(actor, ConversationBusy(setting="mailbox_size", limit=size))

    async def _state(self, actor: Actor) -> State:
        # An open turn holds the lease, so its state is current enough.
        if actor.open_turn() and actor.state:
            return actor.state
        return await self.shared.worker.read(actor.owner, actor.id, actor.state)

    def _busy(self, actor: Actor, error: ConversationBusy) -> ConversationBusy:
        self.shared.settings.log.info("conversation_busy", conversation_id=actor.id)
        return error

    async def peek(self, owner: str, id: str) -> State:
        """This supervisor's view of the last committed state, without queueing."""
        actor = self.actors.get((owner, id))
        cached = actor.state if actor else self._cache.get(owner, id)
        try:
            _, view = await self.shared.views.read(owner, id, cached)
        except ConversationUnavailable:
            self._cache.take(owner, id)
            raise
        return view

    async def stop(self, owner: str, id: str, lease_id: str | None) -> bool:
        """Stop the running turn in whichever worker, and wait a little for it to end."""
        actor = self.actors.get((owner, id))
        turn = actor.turn if actor else None
        if turn is not None and lease_id not in (None, turn.lease_id):
            turn = None
        own_turn = turn is not None and turn.task is self.shared.runtime.current_task()
        stopped, holder = turn is not None and self._stop_here(owner, id), ""
        if not stopped:
            stopped, holder = await self.shared.worker.stop(owner, id, only=lease_id)
        if own_turn:
            return stopped
        if holder:
            # The stop is already stored, so a failure of this wait is not the caller's concern.
            with anyio.move_on_after(_STOP_SECONDS), suppress(StoreError, SupervisorClosed):
                await self.shared.worker.until_gone(id, holder)
        elif turn is not None and turn.phase == "interrupted":
            await self.until_ended(owner, id, turn)
        return stopped

    async def until_ended(self, owner: str, id: str, turn: TurnState) -> None:
        """Wait a little for the actor to store what it may, and to give up the turn's lease."""
        actor = self.actors.get((owner, id))
        if released := actor and actor.watch_lease(turn.ticket):
            with anyio.move_on_after(_STOP_SECONDS):
                await released

    def _stop_here(self, owner: str, id: str) -> bool:
        actor = self.actors.get((owner, id))
        return bool(actor and actor.open_turn() and actor.revoke(TurnAborted("stopped")))

    def forget(self, owner: str, ids: Sequence[str]) -> None:
        """Drop deleted conversations from the cache, revoke their turns and retire their actors."""
        self._cache.drop(ids)
        for id in ids:
            if actor := self.actors.get((owner, id)):
                actor.revoke(ConversationUnavailable())
                actor.retire()

    async def forget_unavailable(self, owner: str) -> None:
        """Ask the store about each of this owner's conversations that has a turn open here."""

        async def check(id: str) -> None:
            try:
                await self.peek(owner, id)
            except ConversationUnavailable:
                self.forget(owner, [id])
            except ActorsError:
                pass  # the turn will find out when it commits

        async with anyio.create_task_group() as checks:
            for actor in list(self.actors.values()):
                if actor.owner == owner and actor.turn is not None:
                    checks.start_soon(check, actor.id)

    async def shut_down(self) -> None:
        for actor in self.actors.values():
            _turn_away(actor, keep=0 if actor.is_in_line() else 1)
            actor.retire()
        await self._until_empty(self.shared.settings.shutdown_grace / SECOND)
        for actor in self.actors.values():
            actor.end_grace()
        await self._until_empty(_LAST_COMMITS_SECONDS)

    async def cancel_all(self) -> None:
        """Cancel every actor. The request that an actor is serving fails with it."""
        self.accepting = False
        for actor in self.actors.values():
            actor.end_grace()
            _turn_away(actor, keep=1)
            actor.task.cancel()
        with anyio.CancelScope(shield=True):
            await self._until_empty(1)
        for actor in list(self.actors.values()):  # tasks that were cancelled before they began
            self._after_exit(actor)

    def _actor_for(self, owner: object, conversation_id: object) -> Actor:
        if type(owner) is str and type(conversation_id) is str:
            actor = self.actors.get((owner, conversation_id))
            if actor is not None:  # these names were validated when the actor was made
                return actor
        names = checked_owner(owner), checked_id(conversation_id)
        if names not in self.actors:
            actor = Actor(self.shared, *names, self._cache.take(*names), self._on_exit)
            self.actors[names] = actor
            actor.task = self.shared.runtime.spawn(actor.run, self._context)
            self.shared.settings.log.debug("actor_started", conversation_id=actor.id)
        return self.actors[names]

    def _after_exit(self, actor: Actor) -> None:
        if actor.mailbox and self.accepting:  # a stray cancellation must fail only one request
            actor.task = self.shared.runtime.spawn(actor.run, self._context)
            return
        _turn_away(actor, keep=0)
        self.shared.deadlines.cancel(actor)
        self.shared.worker.store.note_idle(actor.id)
        state, actor.state = actor.state, None
        # The memory store needs no cache for messages, but it does not keep their token counts.
        if state and (self.shared.settings.store._durable or state.window.counts):
            self._cache.put(actor.owner, state)
        self.actors.pop((actor.owner, actor.id), None)
        self.shared.settings.log.debug("actor_retired", conversation_id=actor.id)
        if not self.actors:
            wake(self._emptied)

    async def _until_empty(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            while self.actors:
                self._emptied = self.shared.runtime.waiter()
                await self._emptied


def _check_for_original(actor: Actor, request: Request) -> bool:
    """Whether a request with the same key is ahead of this one."""
    is_retry = request.key is not None and any(other.key == request.key for other in actor.mailbox)
    if is_retry and request.yields_to_original:
        raise OriginalIsRunning
    return is_retry


def _turn_away(actor: Actor, keep: int) -> None:
    for request in actor.mailbox[keep:]:
        actor.mailbox.answer(request, SupervisorClosed("the supervisor is shutting down"))
