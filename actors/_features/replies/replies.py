"""Starts a supervisor's replies, finds them and those of other workers, and sees them out."""

import contextvars
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

import anyio
from anyio.abc import TaskGroup

from actors._engine.conversations.claim import OriginalIsRunning
from actors._engine.conversations.roster import Roster
from actors._engine.settings import Handler
from actors._engine.shared import Shared
from actors._engine.turns.state import TurnState
from actors._errors import (
    ActorsError,
    AlreadyCommitted,
    ConversationUnavailable,
    TurnAborted,
)
from actors._features.replies.events import Place
from actors._features.replies.feed import Feed, Progress
from actors._features.replies.launch import Launch
from actors._features.replies.mirror import Mirror
from actors._features.replies.reply import Reply
from actors._features.replies.running import Answer, Running
from actors._runtime import Waiter, wake
from actors.stores._protocol import KEPT_FOR, Publication, ReplyRead, ReplyRecord

_ANNOUNCEMENT_SECONDS = 2  # how long a turn may have been running before it shows as a reply
_LAST_WORDS_SECONDS = 2


class Replies:
    def __init__(self, shared: Shared, roster: Roster, tasks: TaskGroup) -> None:
        self.shared, self.roster, self.tasks = shared, roster, tasks
        self._launches: dict[Launch, None] = {}  # a set that keeps its order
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
        self.roster.check_backlog(owner)
        began = anyio.current_time()
        while True:
            state = new_state()
            record = await self._read(owner, id, key=state.key) if state.key else None
            if record is not None and _serves_a_retry(record):
                return Reply(self._feed(owner, id, record))
            waited = anyio.current_time() - began
            # A turn with this key may be about to show as a reply, so do not queue behind it.
            state.yields_to_original = state.if_busy != "reject" or waited < _ANNOUNCEMENT_SECONDS
            try:
                return Reply(await self._enter(owner, id, state, answer, add_reply))
            except OriginalIsRunning:
                await anyio.sleep(min(0.25, 0.005 + waited / 8))
            except AlreadyCommitted:
                record = await self._read(owner, id, key=state.key)
                if record is not None and _used_its_key(record):
                    return Reply(self._feed(owner, id, record))
                raise

    async def handle(self, owner: str, id: str, state: TurnState, handler: Handler) -> None:
        """Run `on_post` to its end. If it is a generator, it is a reply like any other."""
        if feed := await self._enter(owner, id, state, handler, add_reply=True):
            await feed.ending()

    async def follow(self, owner: str, id: str, after: object) -> Reply | None:
        place = Place.parse(after)
        running = self._running.get(self.roster.lease_of_open_turn(owner, id) or "")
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
            self.tasks.start_soon(self._disown, conversation_id, reply_id)

    def let_readers_go(self) -> None:
        for feed in list(self._feeds.values()):
            feed.let_readers_go()

    async def see_out(self) -> None:
        """Their turns have ended. Give them a moment to say so, and then cancel them."""
        with anyio.CancelScope(shield=True):
            await self._until_drained(_LAST_WORDS_SECONDS)
            for launch in self._launches:
                launch.cut_off()
            await self._until_drained(1)

    def began(self, feed: Running) -> None:
        self._running[feed.id] = self._feeds[feed.id] = feed
        feed.is_closing = not self.roster.accepting

    def done(self, launch: Launch) -> None:
        self._running.pop(launch.state.lease_id, None)
        del self._launches[launch]
        if not self._launches:
            wake(self._drained)

    async def _enter(
        self, owner: str, id: str, state: TurnState, answer: Handler, add_reply: bool
    ) -> Running:
        self.roster.check_not_holding(owner, id)
        launch = Launch(self, owner, id, state, answer, add_reply)
        self._launches[launch] = None
        launch.task = self.shared.runtime.spawn(launch.run, contextvars.copy_context())
        return await launch.entered()

    async def _read(
        self, owner: str, id: str, reply_id: str | None = None, key: str | None = None
    ) -> ReplyRecord | None:
        """The reply with that id, or that key, or else the one that has the lease."""
        read = ReplyRead(
            id, owner.encode(), self.shared.settings.clock._wall(), reply_id, key, None
        )
        record = await self.shared.store.read_reply(read)
        if record is None:
            raise ConversationUnavailable
        return record if record.id else None

    def _feed(self, owner: str, id: str, record: ReplyRecord) -> Feed:
        feed = self._feeds.get(record.id)
        if feed is None:
            feed = self._feeds[record.id] = Mirror(self.shared, owner, id, record)
            feed.is_closing = not self.roster.accepting
        return feed

    async def _disown(self, conversation_id: str, reply_id: str) -> None:
        """The store never heard how it ended, unless it has by now, and then this does nothing."""
        progress = Progress([], "lease_lost", ActorsError.describe(TurnAborted("lease_lost")))
        until = self.shared.settings.clock._wall() + KEPT_FOR
        with suppress(ActorsError):  # the follower will ask again
            await self.shared.store.publish(
                Publication(conversation_id, reply_id, progress.packed(), until)
            )

    async def _until_drained(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            while self._launches:
                self._drained = self.shared.runtime.waiter()
                await self._drained


def _is_running(record: ReplyRecord) -> bool:
    return record.holds and record.alive and not record.ended


def _serves_a_retry(record: ReplyRecord) -> bool:
    """Whether a retry should get this reply, rather than try again."""
    return bool(Progress.unpacked(record.progress).saved) or _is_running(record)


def _used_its_key(record: ReplyRecord) -> bool:
    """The key has been used. Whether that was by this reply, and it has something to show."""
    progress = Progress.unpacked(record.progress)
    is_ending = record.alive and not record.ended
    return bool(progress.saved) or progress.outcome == "completed" or is_ending
