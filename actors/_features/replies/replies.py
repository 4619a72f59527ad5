"""Starts this supervisor's replies, finds any worker's, and ends its own at the shutdown."""

import contextvars
from collections.abc import Callable
from functools import partial
from weakref import WeakValueDictionary

import anyio

from actors._engine.conversations.claim import OriginalIsRunning
from actors._engine.conversations.roster import entered_turns
from actors._engine.settings import Handler
from actors._engine.turns.state import TurnState
from actors._errors import AlreadyCommitted
from actors._features.replies.events import Place
from actors._features.replies.feed import Feed, Parts
from actors._features.replies.mirror import Mirror
from actors._features.replies.reply import Reply
from actors._features.replies.running import Running
from actors._features.replies.storage import StoredReply
from actors._retry import Attempts

_ANNOUNCEMENT_SECONDS = 2  # how long a turn may have been running before it shows as a reply
_LAST_WORDS_SECONDS = 2


class Replies:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._roster, self._storage = parts, parts.roster, parts.storage
        self._running: dict[Running, None] = {}  # until their tasks end. A set that keeps order.
        self._feeds = WeakValueDictionary[str, Feed]()  # by id, while they run or anyone reads

    async def start(
        self, owner: str, id: str, answer: Handler, add_reply: bool, new: Callable[[], TurnState]
    ) -> Reply:
        self._roster.check_backlog(owner, is_for_a_reply=True)
        # Attempts have no limit, since the original turn's timeout ends the wait.
        attempts = Attempts(longest_pause=0.25)
        while True:
            await anext(attempts)
            state = new()
            stored = await self._storage.with_key(owner, id, state.key)
            if stored is not None and (stored.progress.saved or stored.is_running):
                return Reply(self._feed(owner, stored))
            waited = attempts.elapsed()
            # A turn with this key may be about to show as a reply, so do not queue behind it.
            state.yields_to_original = state.if_busy != "reject" or waited < _ANNOUNCEMENT_SECONDS
            try:
                return Reply(await self._enter(owner, id, state, answer, add_reply))
            except OriginalIsRunning:
                continue
            except AlreadyCommitted:
                stored = await self._storage.with_key(owner, id, state.key)
                # If that reply ended with nothing stored, something else has used the key.
                if stored is not None and (stored.progress.used_its_key or stored.may_go_on):
                    return Reply(self._feed(owner, stored))
                raise

    async def handle(self, owner: str, id: str, state: TurnState, handler: Handler) -> None:
        """Run `on_post` to its end. If it is a generator, it is a reply like any other."""
        running = await self._enter(owner, id, state, handler, add_reply=True)
        await running.ending()

    async def follow(self, owner: str, id: str, after: object) -> Reply | None:
        place = Place.parse(after)
        running = self._feeds.get(self._roster.lease_of_open_turn(owner, id) or "")
        if running is not None and (place is None or place.reply_id == running.heading.id):
            return Reply(running, place if place and place.seen <= len(running.items) else None)
        if place is not None:
            stored = await self._storage.read(owner, id, place.reply_id)
            if stored is not None and not (stored.progress.outcome and place.seen > stored.total):
                return Reply(self._feed(owner, stored), place)
        stored = await self._storage.of_the_holder(owner, id)
        return Reply(self._feed(owner, stored)) if stored and stored.is_running else None

    def asked_for(self, conversation_id: str, reply_id: str) -> None:
        """Another worker is following one of this worker's replies."""
        if isinstance(feed := self._feeds.get(reply_id), Running) and feed in self._running:
            feed.followed()
        else:
            self._parts.tasks.start_soon(self._storage.disown, conversation_id, reply_id)

    def let_readers_go(self) -> None:
        """Wake every reader, so that it finds that the shutdown has begun."""
        for feed in list(self._feeds.values()):
            feed.wake_readers()

    async def see_out(self) -> None:
        """Give replies whose turns have ended a moment to store their endings, then cancel them."""
        with anyio.CancelScope(shield=True):
            await self._until_drained(_LAST_WORDS_SECONDS)
            for running in self._running:
                running.cut_off()
            await self._until_drained(1)

    async def _enter(
        self, owner: str, id: str, state: TurnState, answer: Handler, add_reply: bool
    ) -> Running:
        self._roster.check_not_holding(owner, id)
        running = Running(self._parts, owner, id, state)
        self._running[running] = None
        context = contextvars.copy_context()
        context.run(entered_turns.set, ())  # a reply outlives any turn that its caller is in
        main = partial(self._run, running, answer, add_reply)
        running.task = self._parts.runtime.spawn(main, context)
        await running.entered()
        return running

    async def _run(self, running: Running, answer: Handler, add_reply: bool) -> None:
        try:
            await running.run(answer, add_reply, self._feeds)
        finally:
            del self._running[running]

    def _feed(self, owner: str, stored: StoredReply) -> Feed:
        feed = self._feeds.get(stored.heading.id)
        if feed is None or (isinstance(feed, Mirror) and not feed.serves(owner)):
            feed = self._feeds[stored.heading.id] = Mirror(self._parts, owner, stored)
        return feed

    async def _until_drained(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            while self._running:
                await anyio.sleep(0.002)
