"""The one task that changes a conversation.

It takes the first request in its mailbox, claims the lease, and commits or releases. For a turn it
lends a draft to the caller in between, and sleeps until `turns/state.py` says that it is needed.
All the writing happens in this task, where no caller can cancel it.
"""

from collections.abc import Callable
from logging import DEBUG, INFO

from actors._durations import NEVER, SECOND
from actors._engine.catalog.branches import Branches
from actors._engine.conversations.claim import claim
from actors._engine.conversations.mailbox import Mailbox, Read, Request, Write
from actors._engine.shared import Shared
from actors._engine.stats import outcome_of
from actors._engine.turns.state import TurnState
from actors._errors import (
    ActorsError,
    CommitUnknown,
    ConversationUnavailable,
    StoreError,
    SupervisorClosed,
    TurnAborted,
)
from actors._history.calls.decisions import matched
from actors._history.calls.deferrals import awaiting
from actors._history.log.commit import change_of
from actors._history.log.draft import INTERRUPTED, Draft, marked_as_interrupted
from actors._history.log.entries import id_of
from actors._history.log.records import Selection
from actors._history.log.state import Change, State
from actors._leases.lease import Lease
from actors._leases.tickets import Purpose, Ticket
from actors._runtime import Cancellable, Waiter, wake
from actors.stores._protocol import Locked, Unreachable

RETIRE_AFTER = 5 * SECOND
_ALARM_STEP = SECOND // 4
_SLOW_FAILURE = SECOND


class Actor:
    task: Cancellable

    def __init__(
        self,
        shared: Shared,
        owner: str,
        id: str,
        state: State | None,
        on_exit: Callable[["Actor"], None],
    ) -> None:
        self.shared = shared
        self.owner, self.id = owner, id
        # The last state read, which also shows that the store has accepted this owner.
        self.state = state
        self.mailbox = Mailbox()
        self._on_exit = on_exit
        self._clock = shared.settings.clock
        self._active = 0  # when it last had work, in monotonic time
        self.turn: TurnState | None = None  # the running turn, from its grant to its last commit
        self.alarm_at = NEVER
        self._lease: Lease | None = None
        self._watchers: tuple[Waiter, ...] = ()  # the tasks that wait for the lease to be given up
        self._writing = False  # True while a commit awaits the store's answer
        self._retiring = self._shut_out = False

    async def run(self) -> None:
        """Serve requests, and return once there is no reason to wait for more."""
        mailbox = self.mailbox
        try:
            while True:
                if self.turn is None and mailbox:
                    await self._handle(mailbox[0])
                elif self.turn is not None and self.turn.needs_actor():
                    await self._handle(self.turn)
                elif self.turn is None and self._may_retire():
                    return
                else:
                    # Wait here rather than in a helper, so that an open turn keeps only this one
                    # frame alive.
                    mailbox.reader = self.shared.runtime.waiter()
                    await mailbox.reader
        except BaseException as error:  # only a cancellation or an exit gets this far
            if self.turn is not None:
                self._fail(self.turn, error)
            raise
        finally:
            if self._lease is not None:
                self.shared.worker.abandon(self._lease)
                self._let_go()
            self._on_exit(self)

    def _may_retire(self) -> bool:
        retire_at = _next_check(self._active)
        if self.state is None or self._retiring or self._clock._monotonic() >= retire_at:
            return True
        self.shared.deadlines.set_alarm(self, retire_at)
        return False

    async def _handle(self, request: Request) -> None:
        began = self._active = self._clock._monotonic()
        try:
            if self.turn is None:
                await self._serve(request)
            elif self.turn.phase == "open":
                await self._save(self.turn)
            else:
                await self._settle(self.turn)
        except BaseException as error:
            self._fail(request, error)
            if not isinstance(error, Exception):
                raise
            self._give_up_if_slow(error, began)
        if self.turn is None:
            self.mailbox.answer(request)
            if self._lease is not None:
                began = self._clock._monotonic()
                self._give_up_if_slow(await self.shared.worker.release(self._lease), began)
                self._let_go()

    def _give_up_if_slow(self, error: Exception | None, began: int) -> None:
        """After a slow failure of the store, fail every queued request at once.

        Otherwise each of them would wait for its own timeout, one after another.
        """
        is_away = isinstance(error, Unreachable | CommitUnknown | Locked)
        if error and is_away and self._clock._monotonic() - began >= _SLOW_FAILURE:
            for request in list(self.mailbox):
                self.mailbox.answer(request, Unreachable(*error.args))
            if self._lease is not None:
                self.shared.worker.abandon(self._lease)
                self._let_go()

    async def _serve(self, request: Request) -> None:
        worker, views = self.shared.worker, self.shared.views
        if isinstance(request, Read):
            self.state, request.state = await views.read(self.owner, self.id, self.state)
            return
        purpose: Purpose = "turn" if request.is_turn else "write"
        lease = self._lease = worker.lease(
            self.owner, self.id, purpose, request.key, self, self.state
        )
        if not await claim(self, lease, request):
            return
        assert self.state is not None
        stored = self.state
        draft = Draft(await views.of(self.owner, stored) if views.differs(stored) else stored)
        if isinstance(request, TurnState):
            if await self._prepare(request, draft, lease):
                self._grant(request, draft, lease)
        elif isinstance(request, Write):
            editing = request.edit(draft)
            if editing is None or await editing:
                change = await self._commit(request, draft, request.key, quiet=request.is_quiet)
                request.stored = change.added

    async def _prepare(self, turn: TurnState, draft: Draft, lease: Lease) -> bool:
        """Read what the turn's draft begins with. Return False if its caller left meanwhile."""
        if turn.instead_of is not None:
            await Branches(self.shared.views, self.owner, draft.base).fork(draft, turn.instead_of)
        elif turn.after is not None:
            branches = Branches(self.shared.views, self.owner, draft.base)
            if not await branches.is_current(turn.after):
                await branches.switch(draft, turn.after)
                draft.began_on_branch()
        if turn.decisions is not None:  # only check them here; the caller's task commits them
            matched(turn.decisions, awaiting(draft.window().entries, draft.waiting))
        if turn.is_retried:
            await turn.before_grant(draft, Ticket.parse(lease.ticket).id)
            if self._shut_out:  # the shutdown's grace is over, so the turn's body will not run
                await turn.after_failure(is_shutdown=True)
        return self.still_wants(turn)

    def still_wants(self, request: Request) -> bool:
        if self._shut_out:
            raise SupervisorClosed("the supervisor is shutting down")
        return not request.caller_has_left()

    def _grant(self, turn: TurnState, draft: Draft, lease: Lease) -> None:
        self.turn = turn
        turn.grant(draft, lease.ticket, self._clock._monotonic())
        if self.shared.settings.log.wants(DEBUG):
            self.shared.settings.log.debug("turn_started", conversation_id=self.id)
        self._watch(turn, turn.started)
        wake(turn.waiter)
        if lease.lost is not None:  # the lease was lost while the branch was being read
            self.revoke(lease.lost)

    async def _save(self, turn: TurnState) -> None:
        savers = turn.savers
        if not self._in_time(turn) or all(saver.cancelled() for saver in savers):
            turn.savers = () if turn.phase == "open" else savers
            return
        saving, change, failure = turn.begin_save(), None, None
        try:
            if turn.annotations:
                await self._annotate(turn)
            change = await self._commit(turn, saving, turn.key, keep=True)
        except Exception as error:
            failure = error
        turn.end_save(saving, change)
        if isinstance(failure, TurnAborted | ConversationUnavailable | CommitUnknown):
            self.revoke(failure)
            return  # the callers of `save` get the error when the turn ends
        if failure is not None:
            self._log_failure(failure)
        turn.savers = turn.savers[len(savers) :]
        for saver in savers:
            wake(saver, failure)

    async def _settle(self, turn: TurnState) -> None:
        """Make the turn's last commit, if it is to have one."""
        if turn.phase == "finished" and turn.caller_has_left():  # cancelled while leaving the block
            self._interrupt(turn, None)
        if turn.annotations and (turn.phase == "finished" or turn.keeps_draft):
            await self._annotate(turn)
        if turn.phase == "finished":
            try:
                turn.committed(turn.draft, await self._commit(turn, turn.draft, turn.key))
                self._record(turn, "committed")
            except TurnAborted as error:  # such as a `stop` that got to the store first
                self._interrupt(turn, error)
        if turn.phase == "interrupted":
            await self._keep_what_it_may(turn)
        self._end(turn, None)

    async def _keep_what_it_may(self, turn: TurnState) -> None:
        draft = turn.draft.interrupted() if turn.keeps_draft else None
        if turn.keeps_draft and turn.saved and not (draft and draft.has_unsaved_messages()):
            await self._mark_last_saved(turn)
        may_commit = turn.may_still_commit() and self.state is not None
        if draft is not None:
            turn.committed(draft, await self._commit(turn, draft, turn.key, partial=True))
        # The turn was stopped, so it will not be retried.
        elif turn.is_retried and turn.keeps_draft and may_commit:
            await self._commit(turn, Draft(turn.draft.base), None, partial=True)
        elif turn.is_retried and turn.may_still_commit():
            # A failure during the shutdown may be the shutdown's doing, since that revokes turns
            # and refuses their calls.
            await turn.after_failure(is_shutdown=self._retiring)
        elif turn.has_committed and may_commit:
            # What was saved stays, and the eviction that waited for the turn's end is now due.
            try:
                if self.shared.settings.window._overflow(turn.draft.base.window):
                    await self._commit(turn, Draft(turn.draft.base), None, partial=True)
            except Exception as error:  # the next commit will evict instead
                self._log_failure(error)
        if turn.stream_failure is not None:
            raise turn.stream_failure

    async def _annotate(self, turn: TurnState) -> None:
        waiting, turn.annotations = turn.annotations, ()
        for id, changes in waiting:
            try:
                await self.shared.annotations.update(self.owner, self.id, changes, id)
            except ActorsError as error:  # a failed annotation must not prevent the commit
                self._log_failure(error)

    async def _mark_last_saved(self, turn: TurnState) -> None:
        """Mark the last saved message as interrupted.

        This is a separate write, because a commit could undo an `update_metadata` of that message.
        """
        last = turn.saved[-1]
        id = id_of(self.id, last)
        try:
            await self.shared.annotations.update(self.owner, self.id, {INTERRUPTED: True}, id)
        except ActorsError as error:  # the turn must still be settled
            self._log_failure(error)
        else:
            turn.saved = (*turn.saved[:-1], marked_as_interrupted(last))

    async def _commit(
        self,
        request: Request,
        draft: Draft,
        key: str | None,
        *,
        keep: bool = False,
        partial: bool = False,
        quiet: bool = False,
    ) -> Change:
        assert self._lease is not None
        spared: list[Selection] = []
        for records_to_keep in request.kept_by_clear if draft.cleared else ():
            spared += await records_to_keep(Ticket.parse(self._lease.ticket))
        if not keep and self.turn is not None and self.turn.taken_at_the_end:
            draft.taken += self.turn.taken_at_the_end
        retention, now = self.shared.settings.retention, self._clock._wall()
        change = change_of(draft, retention, key, now, not keep, spared)
        for adjust in self.shared.hooks.before_commit:
            adjust(change)
        change.is_quiet, self._writing = quiet, True
        try:
            await self.shared.worker.commit(self._lease, change, keep, partial)
        except Exception:
            self._writing = False
            raise
        self._writing, self.state = False, change.state
        if not keep:
            self._let_go()
            for hook in self.shared.hooks.after_commit:
                hook(self.owner, change.state)
        return change

    def _let_go(self) -> None:
        self._lease = None
        if self._watchers:
            watchers, self._watchers = self._watchers, ()
            for watcher in watchers:
                wake(watcher)

    def _end(self, turn: TurnState, error: BaseException | None) -> None:
        if turn.savers:
            unsaved = RuntimeError("this turn has ended") if turn.phase == "interrupted" else None
            for saver in turn.savers:
                wake(saver, error or turn.revocation or unsaved)
        turn.end()
        self.turn = None

    def _fail(self, request: Request, error: BaseException) -> None:
        self._log_failure(error)
        # The caller must not mistake the actor's cancellation for its own.
        if not isinstance(error, Exception):
            if self._writing:
                error = CommitUnknown("the commit was interrupted")
            elif self._shut_out:
                error = SupervisorClosed("the supervisor is shutting down")
            else:
                error = ActorsError("the conversation's actor was cancelled")
            self._writing = False
        if isinstance(error, ConversationUnavailable | StoreError):
            self.state = None
        if (turn := self.turn) is not None:
            if turn.phase == "finished":
                self._record(turn, outcome_of(error))
            elif isinstance(error, ActorsError):
                self.revoke(error)
            self._end(turn, error)
        self.mailbox.answer(request, error)

    def _log_failure(self, error: BaseException) -> None:
        # The shutdown cancels an actor only if it is stuck on the store, so blame the store.
        was_outwaited = self._shut_out and not isinstance(error, Exception)
        if was_outwaited or isinstance(error, StoreError):
            self.shared.settings.log.error("store_failed", error, conversation_id=self.id)
        elif not isinstance(error, ActorsError):
            self.shared.settings.log.error("actor_crashed", error, conversation_id=self.id)

    # The methods below are called from other tasks, and never suspend.

    def finish(self, turn: TurnState) -> None:
        """The body ended normally."""
        if turn.phase == "open" and self._in_time(turn):
            turn.finish()
            wake(self.mailbox.reader)

    def abandon(self, request: Request) -> None:
        """The caller raised or was cancelled, at whatever stage."""
        if self.turn is request and self.turn.phase == "open":
            self._interrupt(self.turn, None)
        elif self._lease is not None and self.mailbox and self.mailbox[0] is request:
            self.shared.worker.store.withdraw(self._lease.ticket)
        self.mailbox.withdraw(request)

    def revoke(self, error: ActorsError) -> bool:
        """Interrupt the open turn, and return whether there was one."""
        if isinstance(error, ConversationUnavailable):
            self.state = None
        if self.turn is None or self.turn.phase != "open":
            return False
        self._interrupt(self.turn, error)
        return True

    def open_turn(self) -> TurnState | None:
        turn = self.turn
        return turn if turn and turn.phase == "open" and self._in_time(turn) else None

    def has_turn_ahead(self) -> bool:
        """Whether a new request would wait for a turn, here or in another worker."""
        elsewhere = self._lease is not None and self._lease.running_elsewhere is not None
        return elsewhere or any(request.is_turn for request in self.mailbox)

    def is_in_line(self) -> bool:
        """Whether the actor's first request is waiting for another worker to give up the lease."""
        return self._lease is not None and self._lease.was_refused and not self._lease.granted

    def watch_lease(self, ticket: str) -> Waiter | None:
        """Return a waiter that wakes when the actor gives up this lease, or None if it has."""
        if self._lease is None or self._lease.ticket != ticket:
            return None
        self._watchers += (self.shared.runtime.waiter(),)
        return self._watchers[-1]

    def retire(self) -> None:
        """Have the actor exit as soon as its mailbox is empty."""
        self._retiring = True
        wake(self.mailbox.reader)

    def end_grace(self) -> None:
        """The shutdown's grace is over: only a commit may still finish."""
        self._shut_out = True
        self.revoke(TurnAborted("shutdown"))
        self.retire()

    def on_alarm(self) -> None:
        if turn := self.open_turn():
            self._watch(turn, self._clock._monotonic())
        else:
            wake(self.mailbox.reader)

    def _interrupt(self, turn: TurnState, revocation: ActorsError | None) -> None:
        turn.interrupt(revocation)
        if failure := turn.snapshot_failure:
            self.shared.settings.log.error("snapshot_failed", failure, conversation_id=self.id)
        self._record(turn, "rolled_back" if revocation is None else outcome_of(revocation))
        self.mailbox.withdraw(turn)

    def _record(self, turn: TurnState, outcome: str) -> None:
        self.shared.settings.telemetry.outcomes[outcome] += 1
        self._active = self._clock._monotonic()
        log = self.shared.settings.log
        if log.wants(INFO):
            seconds = (self._active - turn.started) / SECOND
            log.info("turn_ended", conversation_id=self.id, outcome=outcome, duration=seconds)

    def _in_time(self, turn: TurnState) -> bool:
        # Only the lifetime is checked, since a conversation does not go idle during a turn.
        if self._clock._wall() >= turn.draft.base.deadline:
            self.revoke(ConversationUnavailable())
        elif self._clock._monotonic() - turn.started >= turn.timeout:
            self.revoke(TurnAborted("timeout"))
        return turn.phase == "open"

    def _watch(self, turn: TurnState, now: int) -> None:
        # Set the alarm at most `RETIRE_AFTER` ahead, so that the heap does not fill with the alarms
        # of finished turns.
        deadline = now + turn.draft.base.deadline - self._clock._wall()
        when = min(_next_check(now), deadline, turn.started + turn.timeout)
        self.shared.deadlines.set_alarm(self, when)


def _next_check(now: int) -> int:
    """About `RETIRE_AFTER` from now. It is rounded down, so that many actors share one wake-up."""
    return (now + RETIRE_AFTER) // _ALARM_STEP * _ALARM_STEP
