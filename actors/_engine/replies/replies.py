"""Starts a supervisor's replies, finds them and those of other workers, and sees them out."""

import contextvars
import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import anyio
from anyio.abc import TaskGroup

from actors._engine.catalog.reader import Reader, Shape
from actors._engine.conversations.claim import OriginalIsRunning
from actors._engine.conversations.roster import Roster
from actors._engine.replies.events import Place
from actors._engine.replies.feed import Feed, Outcome, Progress
from actors._engine.replies.mirror import Mirror
from actors._engine.replies.reply import Reply
from actors._engine.replies.running import Answer, Running
from actors._engine.settings import Handler
from actors._engine.shared import Shared
from actors._engine.turns.scope import TurnScope
from actors._engine.turns.state import TurnState
from actors._engine.turns.turn import Turn
from actors._engine.turns.waits import caused_by
from actors._errors import (
    ActorsError,
    AlreadyCommitted,
    ConversationUnavailable,
    StoreError,
    TurnAborted,
    described,
)
from actors._history.log.entries import POSITION, SAID, messages_of
from actors._runtime import Cancellable, Waiter, wake
from actors.stores._protocol import KEPT_FOR, Publication, ReplyRead, ReplyRecord

_ANNOUNCEMENT_SECONDS = 2  # how long a turn may have been running before it shows as a reply
_LAST_WORDS_SECONDS = 2


class _CallerLeft(Exception):
    pass


@dataclass(eq=False)
class _Start:
    """One attempt to start a reply."""

    owner: str
    conversation_id: str
    state: TurnState
    answer: Handler
    add_reply: bool
    entered: Waiter  # gets the feed, or the refusal
    is_queueing: bool = False  # only then is its task cancelled. Otherwise it notices by itself.
    is_awaited: bool = False  # a handler that is no generator, and so no reply
    feed: Running | None = None


class Replies:
    def __init__(self, shared: Shared, roster: Roster, tasks: TaskGroup) -> None:
        self._shared, self._roster, self._tasks = shared, roster, tasks
        self._starts: dict[_Start, Cancellable] = {}
        self._running: dict[str, Running] = {}  # until the store has been told of the end
        self._feeds: WeakValueDictionary[str, Feed] = WeakValueDictionary()  # while anyone reads
        self._drained: Waiter | None = None

    async def start(
        self,
        owner: str,
        id: str,
        answer: Answer,
        add_reply: bool,
        new_state: Callable[[], TurnState],
    ) -> Reply:
        began = anyio.current_time()
        while True:
            state = new_state()
            record = await self._read(owner, id, key=state.key) if state.key else None
            if record is not None and _stands(record):
                return Reply(self._feed(owner, id, record))
            waited = anyio.current_time() - began
            # A turn with this key may be about to show as a reply, so do not queue behind it.
            state.yields_to_original = state.if_busy != "reject" or waited < _ANNOUNCEMENT_SECONDS
            try:
                return Reply(await self._enter(owner, id, state, answer, add_reply))
            except OriginalIsRunning:
                await anyio.sleep(min(0.25, 0.005 + waited / 8))
            except AlreadyCommitted:
                if record := await self._read(owner, id, key=state.key):
                    return Reply(self._feed(owner, id, record))
                raise

    async def handle(self, owner: str, id: str, state: TurnState, handler: Handler) -> None:
        """Run `on_post` to its end. If it is a generator, it is a reply like any other."""
        if feed := await self._enter(owner, id, state, handler, add_reply=True):
            await feed.ending()

    async def follow(self, owner: str, id: str, after: object) -> Reply | None:
        place = Place.parse(after)
        running = self._running.get(self._roster.lease_of_open_turn(owner, id) or "")
        if running is not None and place is None:
            return Reply(running)
        if place is not None:
            if running is not None and running.id == place.reply_id:
                return Reply(running, place if place.seen <= len(running.items) else None)
            record = await self._read(owner, id, reply_id=place.reply_id)
            if record is not None and not (record.ended and place.seen > record.total):
                return Reply(self._feed(owner, id, record), place)
        record = await self._read(owner, id)
        return Reply(self._feed(owner, id, record)) if record and _is_running(record) else None

    def asked_for(self, conversation_id: str, reply_id: str) -> None:
        """Another worker is following one of this worker's replies."""
        if running := self._running.get(reply_id):
            running.followed()
        else:
            self._tasks.start_soon(self._disown, conversation_id, reply_id)

    def let_readers_go(self) -> None:
        for feed in list(self._feeds.values()):
            feed.let_readers_go()

    async def see_out(self) -> None:
        """Their turns have ended. Give them a moment to say so, and then cancel them."""
        with anyio.CancelScope(shield=True):
            await self._until_drained(_LAST_WORDS_SECONDS)
            for task in self._starts.values():
                task.cancel()
            await self._until_drained(1)

    async def _enter(
        self, owner: str, id: str, state: TurnState, answer: Handler, add_reply: bool
    ) -> Running:
        runtime = self._shared.runtime
        self._roster.check_not_holding(owner, id)
        start = _Start(owner, id, state, answer, add_reply, runtime.waiter())
        self._starts[start] = runtime.spawn(partial(self._run, start), contextvars.copy_context())
        try:
            result: Running | Exception = await start.entered
        except BaseException:
            if start.is_queueing and start in self._starts:
                self._starts[start].cancel()
            raise
        if isinstance(result, Exception):
            raise result
        return result

    async def _run(self, start: _Start) -> None:
        """A reply's own task."""
        try:
            await self._take_turn(start)
        except Exception as error:
            await self._end(start, error)
        except BaseException:  # the shutdown's last resort, or the answer cancelled its own task
            cancelled = ActorsError("the reply's task was cancelled")
            await self._end(start, start.state.revocation or cancelled)
            raise
        else:
            await self._end(start, None)

    async def _end(self, start: _Start, error: Exception | None) -> None:
        has_begun = start.entered.done() and not start.entered.cancelled()
        wake(start.entered, error)
        if start.is_awaited and error is not None and _outcome(start.state, error) == "failed":
            self._shared.settings.log.reply_failed(error, start.conversation_id)
        try:
            if start.feed is not None:
                await self._roster.until_ended(start.owner, start.conversation_id, start.state)
                outcome = _outcome(start.state, error)
                if error is not None and outcome == "failed" and has_begun:
                    self._shared.settings.log.reply_failed(error, start.conversation_id)
                await start.feed.end(outcome, error)
        finally:
            if start.feed is not None:
                start.feed.close(_outcome(start.state, error), error)
            self._running.pop(start.state.lease_id, None)
            del self._starts[start]
            if not self._starts:
                wake(self._drained)

    async def _take_turn(self, start: _Start) -> None:
        owner, id = start.owner, start.conversation_id
        if start.entered.cancelled():
            return
        start.is_queueing = True
        async with TurnScope(self._roster.if_accepting, owner, id, start.state) as turn:
            start.is_queueing = False
            answer: Callable[[Turn], Any] = start.answer
            if (attempt := start.state.attempt) is not None:
                if attempt.gives_up:
                    self._shared.settings.log.posts_unanswered(id, len(start.state.draft.added))
                    return
                start.is_awaited = True
                result = answer(turn)
                if inspect.isawaitable(result):
                    await turn._run(result)
                    return
                answer, start.is_awaited = lambda _: result, False
            reply_id, parent_id = start.state.lease_id, await self._parent_id(turn)
            feed = start.feed = Running(self._shared, self._tasks, turn, reply_id, parent_id)
            self._running[reply_id] = self._feeds[reply_id] = feed
            feed.is_closing = not self._roster.accepting
            try:
                await feed.announce(start.state.key)
            except StoreError as error:  # never `CommitUnknown`, since no message was at stake
                raise StoreError(*error.args) from None
            if start.entered.cancelled():
                raise _CallerLeft
            wake(start.entered, feed)
            await feed.pour(answer, start.add_reply)

    async def _parent_id(self, turn: Turn) -> str | None:
        """The last message that a transcript shows ahead of what the turn will add."""
        draft = turn._state.draft
        base, last = draft.base, list(draft.kept.entries[-1:])
        leaf = draft.outline.leaf(base.next_position)
        is_leaf = bool(last) and last[0][SAID] and last[0][POSITION] == leaf
        if self._shared.settings.retention.keep_transcript and not is_leaf:
            shape = Shape(base.outline, base.generation, base.next_position)
            reader = Reader(self._shared, turn.owner, base.id, shape)
            last = await reader.read(draft.outline.current_path, leaf, 1, True) if leaf >= 0 else []
        return messages_of(last, base.id)[0].id if last else None

    async def _read(
        self, owner: str, id: str, reply_id: str | None = None, key: str | None = None
    ) -> ReplyRecord | None:
        """The reply with that id, or that key, or else the one that has the lease."""
        read = ReplyRead(
            id, owner.encode(), self._shared.settings.clock._wall(), reply_id, key, None
        )
        record = await self._shared.store.read_reply(read)
        if record is None:
            raise ConversationUnavailable
        return record if record.id else None

    def _feed(self, owner: str, id: str, record: ReplyRecord) -> Feed:
        feed = self._feeds.get(record.id)
        if feed is None:
            feed = self._feeds[record.id] = Mirror(self._shared, owner, id, record)
            feed.is_closing = not self._roster.accepting
        return feed

    async def _disown(self, conversation_id: str, reply_id: str) -> None:
        """The store never heard how it ended, unless it has by now, and then this does nothing."""
        progress = Progress([], "lease_lost", described(TurnAborted("lease_lost")))
        until = self._shared.settings.clock._wall() + KEPT_FOR
        with suppress(ActorsError):  # the follower will ask again
            await self._shared.store.publish(
                Publication(conversation_id, reply_id, progress.packed(), until)
            )

    async def _until_drained(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            while self._starts:
                self._drained = self._shared.runtime.waiter()
                await self._drained


def _is_running(record: ReplyRecord) -> bool:
    return record.holds and record.alive and not record.ended


def _stands(record: ReplyRecord) -> bool:
    """Whether a retry should get this reply, rather than try again."""
    return bool(Progress.unpacked(record.progress).saved) or _is_running(record)


def _outcome(state: TurnState, error: Exception | None) -> Outcome:
    if error is None:
        return "completed"
    # A commit's own failure, or else the revocation, unless the answer raised something else.
    cause = error if error is state.error or caused_by(state.revocation, error) else None
    if isinstance(cause, ExceptionGroup):
        cause = state.revocation
    if isinstance(cause, TurnAborted):
        return cause.reason
    return "unavailable" if isinstance(cause, ConversationUnavailable) else "failed"
