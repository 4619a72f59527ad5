"""The life of one reply, in the worker that runs it.

A reply has a task of its own, so it outlives the caller of `start`. The task goes through these:

1. It enters the turn, and announces the reply to the store, where any worker can now find it.
2. It answers its caller, and waits to hear that the caller is still there. If not, the answer never
   runs. Only after that does the reply take its key, so a retry never finds one that will not run.
   Decisions are committed just before this step. They cannot be made twice, so once they are, the
   answer runs whether or not its caller has stayed.
3. It runs the answer, whose events go to the readers in this worker. The store hears of each save.
   It gets the events only while a `Mirror` in another worker keeps asking for them.
4. It ends. Once the actor has stored what it may, the store is told, and only then the readers, so
   that any worker they turn to says the same. If the turn is revoked, this step starts at once in
   another task, since readers need not wait for the answer to clean up.

    this worker                     the store (storage.py)          another worker (mirror.py)
    answer -> Running -> readers    notice   <--- "I am following"  readers <- Mirror
               '---- new events --> events   ---- polled -------------------------'

An `on_post` handler runs here too. If it is not a generator, it is never announced and has no
events.
"""

import inspect
from collections.abc import Awaitable, MutableMapping
from contextlib import suppress
from typing import Any

import anyio
from anyio.lowlevel import checkpoint

from actors._durations import NEVER, SECOND
from actors._engine.observer import Skipped, TurnKind
from actors._engine.settings import Handler
from actors._engine.turns.scope import TurnScope
from actors._engine.turns.state import TurnState
from actors._engine.turns.turn import Turn
from actors._engine.turns.waits import caused_by
from actors._errors import (
    ActorsError,
    ConversationUnavailable,
    InvalidMessage,
    StoreError,
    SupervisorClosed,
    TurnAborted,
)
from actors._features.replies import events
from actors._features.replies.feed import Ending, Feed, Parts, next_tick
from actors._features.replies.storage import KEPT_FOR, Heading, Outcome, Progress
from actors._history.log.entries import IN_TRANSCRIPT, POSITION, messages_of
from actors._retry import Attempts
from actors._runtime import Cancellable, wake

# How long to publish events after a follower asks, which it does every two seconds.
_FOLLOWED_SECONDS = 5
_EVENTS_BETWEEN_CHECKPOINTS = 64


class CallerLeft(Skipped):
    pass


class Running(Feed):
    task: Cancellable

    def __init__(self, parts: Parts, owner: str, id: str, state: TurnState) -> None:
        super().__init__(parts, owner, Heading(id))  # the reply has no id until it has the lease
        self._state = state
        self._entered, self._caller_stayed = parts.runtime.waiter(), parts.runtime.waiter()
        self._is_queueing = self._has_begun = self._is_ending = self._is_cut_off = False
        self._ending: Ending | None = None
        self._size = 0  # the size of the events so far
        self._published_saves = self._published_events = 0
        self._followed_until = 0.0
        self._is_publishing = False

    # For other tasks.

    async def entered(self) -> None:
        """Wait until the turn is entered, and raise if that fails. If this wait is cancelled, the
        answer never runs, unless decisions have been committed."""
        try:
            refusal = await self._entered
        except BaseException:
            wake(self._caller_stayed, False)
            if self._is_queueing:
                self.task.cancel()
            raise
        wake(self._caller_stayed, True)
        if refusal is not None:
            raise refusal

    async def ending(self, files: bool = True) -> Ending:
        while self._ending is None:
            await self.until_woken()
        return self._ending

    def followed(self) -> None:
        """A reader in another worker has asked for the events."""
        self._followed_until = anyio.current_time() + _FOLLOWED_SECONDS
        self._publish_soon()

    def cut_off(self) -> None:
        """Cancel the reply as the shutdown's last resort, without storing its ending."""
        self._is_cut_off = True
        self.task.cancel()

    # Steps 1 to 3.

    async def run(self, answer: Handler, add_reply: bool, feeds: MutableMapping[str, Feed]) -> None:
        """The reply's task. It has no parent to raise to, so any failure becomes the ending."""
        if self._entered.cancelled():
            return
        roster, id, state = self.parts.roster, self.heading.conversation_id, self._state
        kind: TurnKind = "inbox" if state.is_retried else "reply"
        error: Exception | None = None
        try:
            self._is_queueing = True
            async with TurnScope(roster.if_accepting, self.owner, id, state, kind) as turn:
                self._is_queueing, self._has_begun = False, kind == "inbox"
                handled = answer(turn) if kind == "inbox" else None
                if inspect.isawaitable(handled):
                    await turn._run(handled)
                else:
                    await self._begin(turn, feeds)
                    items: Any = handled if kind == "inbox" else answer(turn)
                    await turn.forward(items, self._emit, add_reply=add_reply)
        except Exception as raised:
            error = raised
        except (KeyboardInterrupt, SystemExit, GeneratorExit):
            raise
        except BaseException as raised:  # such as `cut_off`
            error = state.revocation or self._explain(raised)
        wake(self._entered, error)
        if error is not None and self._has_begun and self._outcome(error) == "failed":
            self.parts.log.failure("reply_failed", error, conversation_id=id)
        await self._end(error)

    async def _begin(self, turn: Turn, feeds: MutableMapping[str, Feed]) -> None:
        state, storage, parent_id = self._state, self.parts.storage, await self._parent_id()
        lasts_until = min(storage.records.now() + state.timeout + KEPT_FOR, NEVER)
        self.heading = Heading(turn.conversation_id, state.lease_id, parent_id, lasts_until)
        turn._reply_id, feeds[state.lease_id] = state.lease_id, self
        try:
            await storage.publish(self.heading, self.progress, is_first=True)
        except StoreError as error:  # never `CommitUnknown`, since no message was at stake
            raise StoreError(*error.args) from None
        if state.decisions is not None and not self._entered.cancelled():
            await turn._decide()
        wake(self._entered)
        if not await self._caller_stayed and not state.has_committed:
            raise CallerLeft
        self._has_begun, state.on_save, state.on_end = True, self._publish_soon, self._turn_ended
        if state.key is not None:
            # On failure, the key is recorded with the reply's first save or its ending.
            with suppress(StoreError):
                await storage.publish(self.heading, self.progress, key=state.key)
        if state.saved:
            self._publish_soon()

    async def _parent_id(self) -> str | None:
        """The last message that a transcript shows ahead of what the turn will add."""
        draft, views = self._state.draft, self.parts.views
        base, last = draft.base, list(draft.kept.entries[-1:])
        leaf = draft.outline.leaf(base.next_position)
        if draft.added:  # a handler's posts, or results for the calls that a move has closed
            leaf = draft.outline.parent(base.next_position)
        is_leaf = bool(last) and last[0][IN_TRANSCRIPT] and last[0][POSITION] == leaf
        if views.retention.has_transcript(base.details) and not is_leaf:
            reader = views.reader(self.owner, base)
            last = await reader.read(draft.outline.current_path, leaf, 1, True) if leaf >= 0 else []
        return messages_of(last, base.id)[0].id if last else None

    def _emit(self, value: object) -> Awaitable[None] | None:
        item = value if type(value) is str else events.item_of(value)
        self._size += len(item) + events.BYTES_AN_EVENT
        if self._size > events.MOST_BYTES:
            raise InvalidMessage("the reply's events are larger than 32 MiB")
        if item:
            self.items.append(item)
            if self._sleepers:
                self.wake_readers()
        if not item or len(self.items) % _EVENTS_BETWEEN_CHECKPOINTS == 0:
            return checkpoint()  # an answer that never suspends must not starve other tasks
        return None

    def _publish_soon(self) -> None:
        if not self._is_publishing and self.progress.outcome is None:
            self._is_publishing = True
            self.parts.tasks.start_soon(self._keep_publishing)

    async def _keep_publishing(self) -> None:
        """Publish events while another worker follows, and saves at once in case this one dies."""
        while self.progress.outcome is None:
            is_followed = anyio.current_time() < self._followed_until
            has_saved = len(self._state.saved) != self._published_saves
            if has_saved or (is_followed and len(self.items) > self._published_events):
                self.progress = self._progress()
                await self._publish(with_events=is_followed, with_key=has_saved)
            elif not is_followed:
                break
            await anyio.sleep_until(next_tick())
        self._is_publishing = False

    async def _publish(self, with_events: bool, with_key: bool) -> bool:
        """Write the reply's progress to the store. Return False if it is worth trying again."""
        heading, progress, sent = self.heading, self.progress, self._published_events
        items, key = self.items if with_events else (), self._state.key if with_key else None
        total = max(sent, len(items))
        try:
            await self.parts.storage.publish(heading, progress, items, sent, key)
        except (StoreError, SupervisorClosed) as error:
            if progress.outcome is not None and self._ending is None:
                self.parts.log.error("store_failed", error, conversation_id=heading.conversation_id)
            return isinstance(error, SupervisorClosed)
        self._published_saves, self._published_events = len(progress.saved), total
        return True

    # Step 4.

    def _turn_ended(self) -> None:
        if self._state.revocation is not None:
            self.parts.tasks.start_soon(self._end_revoked)

    async def _end_revoked(self) -> None:
        error = self._state.error or self._state.revocation  # by now a failed commit has set it
        await self._end(error if isinstance(error, Exception) else None)

    async def _end(self, error: Exception | None) -> None:
        if self._is_ending and not self._is_cut_off:
            await self.ending()  # so that a shutdown waits for the other task to publish it
            return
        self._is_ending, outcome, id = True, self._outcome(error), self.heading.conversation_id
        try:
            if self.heading.id and not self._is_cut_off:
                await self.parts.roster.until_ended(self.owner, id, self._state)
                self.progress = self._progress(outcome, error)
                async for _ in Attempts(seconds=KEPT_FOR / SECOND, longest_pause=1):
                    if await self._publish(with_events=True, with_key=self.progress.used_its_key):
                        break
                    # Local readers do not wait for the store to return.
                    self._tell_readers(outcome, error)
        finally:
            self._tell_readers(outcome, error)

    def _tell_readers(self, outcome: Outcome, error: Exception | None) -> None:
        if self._ending is None:
            messages = messages_of(self._state.saved, self.heading.conversation_id)
            self._ending, self.is_complete = Ending(outcome, messages, error), True
            self.progress = self._progress(outcome, error)
            self.wake_readers()

    def _progress(self, outcome: Outcome | None = None, error: Exception | None = None) -> Progress:
        saved = [entry[POSITION] for entry in self._state.saved]
        return Progress(saved, outcome, None if error is None else ActorsError.describe(error))

    def _explain(self, interruption: BaseException) -> ActorsError:
        if not self.parts.roster.accepting:
            return SupervisorClosed("the supervisor is shutting down")
        return ActorsError(f"the reply was ended by {type(interruption).__name__}")

    def _outcome(self, error: Exception | None) -> Outcome:
        if error is None:
            return "completed"
        # The cause is the commit's own failure, or else the revocation, unless the answer raised
        # some other exception.
        cause = self._state.error if error is self._state.error else None
        if cause is None and caused_by(self._state.revocation, error):
            cause = self._state.revocation
        if isinstance(cause, TurnAborted):
            return cause.reason
        return "unavailable" if isinstance(cause, ConversationUnavailable) else "failed"
