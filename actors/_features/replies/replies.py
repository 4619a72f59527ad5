"""Starts a supervisor's replies, finds them and those of other workers, and sees them out."""

import contextvars
from collections.abc import Callable
from weakref import WeakValueDictionary

import anyio
from anyio.abc import TaskGroup

from actors._engine.catalog.views import Views
from actors._engine.conversations.claim import OriginalIsRunning
from actors._engine.conversations.roster import Roster, entered_turns
from actors._engine.eventlog import EventLog
from actors._engine.settings import Handler
from actors._engine.turns.state import TurnState
from actors._errors import AlreadyCommitted
from actors._features.replies.events import Place
from actors._features.replies.feed import Feed
from actors._features.replies.launch import Launch
from actors._features.replies.mirror import Mirror
from actors._features.replies.reply import Reply
from actors._features.replies.running import Answer, Running
from actors._features.replies.shelf import Shelf, StoredReply
from actors._runtime import Runtime, Waiter, wake

_ANNOUNCEMENT_SECONDS = 2  # how long a turn may have been running before it shows as a reply
_LAST_WORDS_SECONDS = 2


class Replies:
    def __init__(
        self,
        runtime: Runtime,
        log: EventLog,
        roster: Roster,
        views: Views,
        shelf: Shelf,
        tasks: TaskGroup,
    ) -> None:
        self.runtime, self.log, self.roster = runtime, log, roster
        self.views, self.shelf, self.tasks = views, shelf, tasks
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
            stored = await self.shelf.with_key(owner, id, state.key)
            if stored is not None and _serves_a_retry(stored):
                return Reply(self._feed(owner, stored))
            waited = anyio.current_time() - began
            # A turn with this key may be about to show as a reply, so do not queue behind it.
            state.yields_to_original = state.if_busy != "reject" or waited < _ANNOUNCEMENT_SECONDS
            try:
                return Reply(await self._enter(owner, id, state, answer, add_reply))
            except OriginalIsRunning:
                await anyio.sleep(min(0.25, 0.005 + waited / 8))
            except AlreadyCommitted:
                stored = await self.shelf.with_key(owner, id, state.key)
                if stored is not None and _used_its_key(stored):
                    return Reply(self._feed(owner, stored))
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
            stored = await self.shelf.read(owner, id, place.reply_id)
            if stored is not None and not (stored.ended and place.seen > stored.total):
                return Reply(self._feed(owner, stored), place)
        stored = await self.shelf.of_the_holder(owner, id)
        return Reply(self._feed(owner, stored)) if stored and _is_running(stored) else None

    def asked_for(self, conversation_id: str, reply_id: str) -> None:
        """Another worker is following one of this worker's replies."""
        if running := self._running.get(reply_id):
            running.followed()
        else:
            self.tasks.start_soon(self.shelf.disown, conversation_id, reply_id)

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
        context = contextvars.copy_context()
        context.run(entered_turns.set, ())  # it outlives any turn that its caller is in
        launch.task = self.runtime.spawn(launch.run, context)
        return await launch.entered()

    def _feed(self, owner: str, stored: StoredReply) -> Feed:
        feed = self._feeds.get(stored.id)
        if feed is None:
            feed = self._feeds[stored.id] = Mirror(
                self.runtime, self.shelf, self.views.logs, owner, stored
            )
            feed.is_closing = not self.roster.accepting
        return feed

    async def _until_drained(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            while self._launches:
                self._drained = self.runtime.waiter()
                await self._drained


def _is_running(stored: StoredReply) -> bool:
    return stored.holds and stored.alive and not stored.ended


def _serves_a_retry(stored: StoredReply) -> bool:
    """Whether a retry should get this reply, rather than try again."""
    return bool(stored.progress.saved) or _is_running(stored)


def _used_its_key(stored: StoredReply) -> bool:
    """The key has been used. Whether that was by this reply, and it has something to show."""
    progress = stored.progress
    is_ending = stored.alive and not stored.ended
    return bool(progress.saved) or progress.outcome == "completed" or is_ending
