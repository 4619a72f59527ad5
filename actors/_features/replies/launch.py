"""The task of one reply, or of one run of `on_post`: it enters the turn, and sees it to its end."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from anyio.abc import TaskGroup

from actors._engine.catalog.views import Views
from actors._engine.conversations.roster import Roster
from actors._engine.eventlog import EventLog
from actors._engine.observer import Skipped, TurnKind
from actors._engine.turns.scope import TurnScope
from actors._engine.turns.state import TurnState
from actors._engine.turns.turn import Turn
from actors._engine.turns.waits import caused_by
from actors._errors import (
    ActorsError,
    ConversationUnavailable,
    StoreError,
    SupervisorClosed,
    TurnAborted,
)
from actors._features.replies.feed import Outcome
from actors._features.replies.running import Running
from actors._features.replies.shelf import Publisher, Shelf
from actors._history.log.entries import POSITION, SAID, messages_of
from actors._runtime import Cancellable, Runtime, wake


class Host(Protocol):
    runtime: Runtime
    log: EventLog
    views: Views
    shelf: Shelf
    roster: Roster
    tasks: TaskGroup

    def began(self, feed: Running) -> None: ...

    def done(self, launch: "Launch") -> None: ...


class CallerLeft(Skipped):
    pass


class Launch:
    task: Cancellable

    def __init__(
        self,
        host: Host,
        owner: str,
        id: str,
        state: TurnState,
        answer: Callable[[Turn], Any],
        add_reply: bool,
    ) -> None:
        self.state = state
        self._host, self._log = host, host.log
        self._owner, self._id = owner, id
        self._answer, self._add_reply = answer, add_reply
        self._entered = host.runtime.waiter()  # the feed, or the refusal
        self._caller_stayed = host.runtime.waiter()
        self._feed: Running | None = None
        self._is_queueing = self._has_begun = self._has_ended = self._is_cut_off = False

    async def entered(self) -> Running:
        """The caller's part. A handler that is no generator has no feed, and this returns None
        once it is done. If this is cancelled, the answer never runs."""
        try:
            result: Running | Exception = await self._entered
        except BaseException:
            wake(self._caller_stayed, False)
            if self._is_queueing:
                self.task.cancel()
            raise
        wake(self._caller_stayed, True)
        if isinstance(result, Exception):
            raise result
        return result

    async def run(self) -> None:
        """It has no parent to raise to, so whatever goes wrong becomes the reply's ending."""
        error: Exception | None = None
        try:
            await self._take_turn()
        except Exception as raised:
            error = raised
        except (KeyboardInterrupt, SystemExit, GeneratorExit):
            self._host.done(self)
            raise
        except BaseException as raised:  # such as `cut_off`
            error = self.state.revocation or self._explain(raised)
        try:
            wake(self._entered, error)
            if error is not None and self._has_begun and self._outcome(error) == "failed":
                self._log.failure("reply_failed", error, conversation_id=self._id)
            await self._end(error)
        finally:
            self._host.done(self)

    def cut_off(self) -> None:
        """The shutdown's last resort. There is no time left to tell the store of the ending."""
        self._is_cut_off = True
        self.task.cancel()

    async def _take_turn(self) -> None:
        if self._entered.cancelled():
            return
        self._is_queueing = True
        kind: TurnKind = "inbox" if self.state.is_retried else "reply"
        scope = TurnScope(self._host.roster.if_accepting, self._owner, self._id, self.state, kind)
        async with scope as turn:
            self._is_queueing = False
            if kind == "reply":
                await self._reply(turn, self._answer)
            else:
                self._has_begun = True
                result = self._answer(turn)
                if inspect.isawaitable(result):
                    await turn._run(result)
                else:
                    await self._reply(turn, lambda _: result)

    async def _reply(self, turn: Turn, answer: Callable[[Turn], Any]) -> None:
        host, state, parent_id = self._host, self.state, await self._parent_id()
        names = self._id, state.lease_id, parent_id
        publisher = Publisher(host.shelf, *names, state.key, state.timeout)
        feed = self._feed = Running(host.runtime, host.log, host.tasks, turn, publisher)
        host.began(feed)
        try:
            await publisher.announce()
        except StoreError as error:  # never `CommitUnknown`, since no message was at stake
            raise StoreError(*error.args) from None
        wake(self._entered, feed)
        if not await self._caller_stayed:
            raise CallerLeft
        self._has_begun, self.state.on_end = True, self._turn_ended
        with suppress(StoreError):  # then its next publication will do it
            await publisher.take_key()
        await feed.pour(answer, self._add_reply)

    def _turn_ended(self) -> None:
        """Readers of a revoked turn need not wait for its answer to clean up."""
        if self.state.revocation is not None:
            self._host.tasks.start_soon(self._end_revoked)

    async def _end_revoked(self) -> None:
        error = self.state.error or self.state.revocation
        await self._end(error if isinstance(error, Exception) else None)

    async def _end(self, error: Exception | None) -> None:
        if self._feed is None:
            return
        if self._is_cut_off:
            self._feed.close(self._outcome(error), error)
            return
        if self._has_ended:
            await self._feed.ending()  # so that a shutdown waits for it to be published
            return
        self._has_ended = True
        try:
            await self._host.roster.until_ended(self._owner, self._id, self.state)
            await self._feed.end(self._outcome(error), error)
        finally:
            self._feed.close(self._outcome(error), error)

    def _explain(self, interruption: BaseException) -> ActorsError:
        if not self._host.roster.accepting:
            return SupervisorClosed("the supervisor is shutting down")
        return ActorsError(f"the reply was ended by {type(interruption).__name__}")

    def _outcome(self, error: Exception | None) -> Outcome:
        if error is None:
            return "completed"
        # A commit's own failure, or else the revocation, unless the answer raised something else.
        cause = self.state.error if error is self.state.error else None
        if cause is None and caused_by(self.state.revocation, error):
            cause = self.state.revocation
        if isinstance(cause, TurnAborted):
            return cause.reason
        return "unavailable" if isinstance(cause, ConversationUnavailable) else "failed"

    async def _parent_id(self) -> str | None:
        """The last message that a transcript shows ahead of what the turn will add."""
        draft, views = self.state.draft, self._host.views
        base, last = draft.base, list(draft.kept.entries[-1:])
        leaf = draft.outline.leaf(base.next_position)
        is_leaf = bool(last) and last[0][SAID] and last[0][POSITION] == leaf
        if views.retention.has_transcript(base.details) and not is_leaf:
            reader = views.logs.reader(self._owner, base)
            last = await reader.read(draft.outline.current_path, leaf, 1, True) if leaf >= 0 else []
        return messages_of(last, base.id)[0].id if last else None
