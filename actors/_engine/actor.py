"""The one task that changes a conversation.

It takes the first request in its mailbox, claims the store's lease, and commits or releases.
For a turn it lends the draft to the caller in between, and sleeps until the turn ends:

    waiting --granted--> open --finish-----------> commit ------------------> answered
                           `--abandon or revoke--> partial commit, if asked --^

`finish`, `abandon` and `revoke` are synchronous, and the first to be called wins. They only
record how the turn ended. The writing happens in this task, where no caller can cancel it.
"""

from dataclasses import dataclass
from logging import DEBUG, INFO

import anyio

from actors._durations import SECOND
from actors._engine.deadlines import Alarm, Deadlines
from actors._engine.draft import Draft
from actors._engine.mailbox import Hold, Mailbox, Read, Request, Write
from actors._engine.revocation import Revocation
from actors._engine.settings import Settings
from actors._engine.stats import outcome_of
from actors._engine.turn import Turn
from actors._errors import (
    ActorsError,
    AlreadyCommitted,
    CommitUnknown,
    ConversationBusy,
    ConversationUnavailable,
    StoreError,
    SupervisorClosed,
    TurnAborted,
)
from actors._runtime import Runtime
from actors.stores._protocol import Backend, Lease, State

RETIRE_AFTER = 5 * SECOND
_HANDOVER_SECONDS = 2  # even a caller that will not queue waits out a write, or a stopped turn


@dataclass(frozen=True, slots=True)
class Shared:
    """What all the actors of one supervisor have in common."""

    settings: Settings
    store: Backend
    deadlines: Deadlines
    runtime: Runtime
    outcomes: dict[str, int]


class Actor:
    def __init__(self, shared: Shared, owner: str, id: str) -> None:
        self.owner, self.id = owner, id
        self.mailbox = Mailbox(shared.settings.mailbox_size, shared.runtime.signal())
        self.state: State | None = None  # a cache, and proof that the store knows this owner
        self.hold: Hold | None = None  # the open turn
        self._shared = shared
        self._clock = shared.settings.clock
        self._alarm = Alarm(shared.deadlines, self._ring)
        self._active = 0  # when it last had work, in monotonic time
        self._writing = False  # a commit is with the store
        self._retiring = False
        self._shut_out = False

    async def run(self) -> None:
        """Serve requests, and return once there is no reason to wait for more."""
        mailbox = self.mailbox
        while True:
            while mailbox.requests:
                request = mailbox.requests[0]
                self._active = self._clock._monotonic()
                try:
                    await self._serve(request)
                except BaseException as error:
                    self._fail(request, error)
                    if not isinstance(error, Exception):
                        raise
                else:
                    mailbox.answer(request)
                del request  # or an idle actor would pin its last caller's task and draft
            retire_at = self._active + RETIRE_AFTER
            if self.state is None or self._retiring or self._clock._monotonic() >= retire_at:
                return
            self._alarm.ring_by(retire_at)
            await mailbox.changed.wait()

    async def _serve(self, request: Request) -> None:
        store = self._shared.store
        if isinstance(request, Read):
            now = self._clock._wall()
            self.state = request.state = await store.read(self.owner, self.id, self.state, now)
            return
        lease = Lease(self.owner, self.id, type(request) is Hold, request.wait, self.revoke)
        lease.state = self.state
        try:
            if not await store.claim(lease, self._clock._wall()):
                await self._wait_for_lease(lease, request)
            self.state = state = lease.state
            if self._unwanted(request):
                return
            assert state is not None
            if isinstance(request, Write):
                draft = Draft(state)
                request.edit(draft)
                await self._commit(lease, draft, None)
            elif isinstance(request, Hold):
                self._grant(request, state)
                while self.hold is request:
                    await self.mailbox.changed.wait()
                await self._settle(request, lease)
        finally:
            store.release(lease)

    async def _wait_for_lease(self, lease: Lease, request: Request) -> None:
        """Another process has the turn. Ask less often the longer it takes."""
        began = anyio.current_time()
        while not self._unwanted(request):
            waited = anyio.current_time() - began
            if not request.wait and waited > _HANDOVER_SECONDS:
                raise ConversationBusy("another process still holds the conversation")
            with anyio.move_on_after(min(0.1, max(0.002, waited / 8))):
                await self.mailbox.changed.wait()
            if await self._shared.store.claim(lease, self._clock._wall()):
                return

    def _unwanted(self, request: Request) -> bool:
        if self._shut_out:
            raise SupervisorClosed("the supervisor is shutting down")
        return request.withdrawn or request.signal.abandoned()

    def _grant(self, hold: Hold, state: State) -> None:
        if hold.key in state.keys:
            raise AlreadyCommitted
        window, revocation = (
            self._shared.settings.window,
            Revocation(self._shared.runtime),
        )
        hold.turn = Turn(self.id, Draft(state), window, revocation, hold.keep_partial)
        hold.started, hold.expires = self._clock._monotonic(), state.expires
        self.hold = hold
        if self._shared.settings.log.wants(DEBUG):
            self._shared.settings.log.debug("turn_started", conversation_id=self.id)
        self._watch(hold)
        hold.signal.set()

    async def _settle(self, hold: Hold, lease: Lease) -> None:
        if hold.finished and hold.signal.abandoned():  # it was cancelled on its way out
            self._record(hold, "rolled_back")
        elif hold.finished:
            try:
                await self._commit(lease, hold.turn._draft, hold.key)
            except BaseException as error:
                self._record(hold, outcome_of(error))
                if _allows_partial(error):  # a `stop` from another process got there first
                    await self._commit_partial(hold, lease)
                raise
            self._record(hold, "committed")
            return
        reason = hold.turn._revocation.error
        if reason is None or _allows_partial(reason):
            await self._commit_partial(hold, lease)

    async def _commit_partial(self, hold: Hold, lease: Lease) -> None:
        if hold.turn.keep_partial:
            hold.turn._take_streamed(even_failed=True)
            if draft := hold.turn._draft.interrupted():
                await self._commit(lease, draft, hold.key, interrupted=True)

    async def _commit(
        self, lease: Lease, draft: Draft, key: str | None, interrupted: bool = False
    ) -> None:
        now = self._clock._wall()
        change = draft.change(self._shared.settings, key, now, interrupted)
        self._writing = True
        await self._shared.store.commit(lease, change, now)
        self._writing = False
        self.state = change.state

    def _fail(self, request: Request, error: BaseException) -> None:
        writing, self._writing = self._writing, False
        if not isinstance(error, ActorsError):
            self._shared.settings.log.error("actor_crashed", error, conversation_id=self.id)
        elif isinstance(error, StoreError):
            self._shared.settings.log.error("store_failed", error, conversation_id=self.id)
        if not isinstance(error, Exception):  # the caller must not take it for its own
            if writing:
                error = CommitUnknown("the commit was interrupted")
            elif self._shut_out:
                error = SupervisorClosed("the supervisor is shutting down")
            else:
                error = ActorsError("the conversation's actor was cancelled")
        if isinstance(error, ConversationUnavailable | StoreError):
            self.state = None
        if isinstance(error, ActorsError):
            self.revoke(error)
        self.mailbox.answer(request, error)

    # The rest is called from other tasks, and never suspends.

    def finish(self, hold: Hold) -> None:
        """The body ended normally."""
        if self.hold is hold and self._in_time(hold):
            hold.turn._edit()  # takes in a stream that was left unfinished
            hold.finished = hold.turn._ended = True
            self.hold = None
            self.mailbox.changed.set()

    def abandon(self, request: Request) -> None:
        """The caller raised or was cancelled, at whatever stage."""
        if self.hold is request:
            self._end(self.hold, "rolled_back")
        self.mailbox.withdraw(request)

    def revoke(self, error: ActorsError) -> bool:
        """End the open turn, and return whether there was one."""
        hold = self.hold
        if hold is None:
            return False
        hold.turn._revocation.set(error)
        self._end(hold, outcome_of(error))
        if isinstance(error, ConversationUnavailable):
            self.retire()
        self.mailbox.withdraw(hold)
        return True

    def retire(self) -> None:
        """Leave as soon as the mailbox is empty."""
        self._retiring = True
        self.mailbox.changed.set()

    def shut_out(self) -> None:
        """The shutdown's grace is over: only a commit may still finish."""
        self._shut_out = True
        self.revoke(TurnAborted("shutdown"))
        self.retire()

    def close(self) -> None:
        self._alarm.cancel()
        self._shared.store.rest(self.id)
        self.state = None

    def _end(self, hold: Hold, outcome: str) -> None:
        self.hold, hold.turn._ended = None, True
        self._record(hold, outcome)

    def _record(self, hold: Hold, outcome: str) -> None:
        self._shared.outcomes[outcome] += 1
        self._active = self._clock._monotonic()
        log = self._shared.settings.log
        if log.wants(INFO):
            seconds = (self._active - hold.started) / SECOND
            log.info("turn_ended", conversation_id=self.id, outcome=outcome, duration=seconds)

    def _in_time(self, hold: Hold) -> bool:
        if self._clock._wall() >= hold.expires:
            self.revoke(ConversationUnavailable())
        elif self._clock._monotonic() - hold.started >= self._shared.settings.turn_timeout:
            self.revoke(TurnAborted("timeout"))
        return self.hold is hold

    def _watch(self, hold: Hold) -> None:
        # Never far ahead, so that the heap does not fill with the alarms of finished turns.
        soon = self._clock._monotonic() + min(RETIRE_AFTER, hold.expires - self._clock._wall())
        self._alarm.ring_by(min(soon, hold.started + self._shared.settings.turn_timeout))

    def _ring(self) -> None:
        if self.hold is not None and self._in_time(self.hold):
            self._watch(self.hold)
        else:
            self.mailbox.changed.set()


def _allows_partial(error: BaseException) -> bool:
    return isinstance(error, TurnAborted) and error.reason != "lease_lost"
