"""A reply in the worker that runs it: it drives the answer, and publishes what others need."""

from collections.abc import AsyncIterable, Awaitable, Callable

import anyio
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from actors._durations import SECOND
from actors._engine.shared import Shared
from actors._engine.turns.turn import Turn
from actors._errors import ActorsError, InvalidMessage, StoreError, SupervisorClosed
from actors._features.replies import events
from actors._features.replies.feed import Ending, Feed, Outcome, Progress, next_tick
from actors._history.log.entries import POSITION
from actors.stores._protocol import KEPT_FOR, Publication

Answer = Callable[[Turn], AsyncIterable[object]]

_FOLLOWED_SECONDS = 5  # after a follower last asked, which it does every two
_EVENTS_BETWEEN_CHECKPOINTS = 64


class Running(Feed):
    def __init__(
        self, shared: Shared, tasks: TaskGroup, turn: Turn, id: str, parent_id: str | None
    ) -> None:
        super().__init__(shared.runtime, turn.conversation_id, id, parent_id)
        self._shared, self._tasks = shared, tasks
        self._turn, turn._reply_id = turn, id
        self._ending: Ending | None = None
        self._size = 0  # of its events
        self._published = 0  # how many events the store is known to have
        self._published_saves = 0
        self._followed_until = 0.0
        self._publishing = False

    async def announce(self, key: str | None) -> None:
        """Let other workers find it."""
        await self._shared.store.publish(self._publication()._replace(opens=True, key=key))

    async def pour(self, answer: Answer, add_reply: bool) -> None:
        """Run the answer to its end, and hand each thing that it yields to the readers."""
        self._turn._state.on_save = self._publish_soon
        await self._turn.forward(answer(self._turn), self._emit, add_reply=add_reply)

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
            return checkpoint()  # an answer need not suspend
        return None

    async def end(self, outcome: Outcome, error: Exception | None) -> None:
        """Tell the store before the readers, so that any worker they turn to says the same."""
        self._conclude(outcome, error)
        published = await self._publish()
        self.close(outcome, error)
        give_up_at = anyio.current_time() + KEPT_FOR / SECOND
        while not published and anyio.current_time() < give_up_at:
            await anyio.sleep(1)
            published = await self._publish()

    def close(self, outcome: Outcome, error: Exception | None) -> None:
        """Tell the readers, if they have not been told."""
        if self._ending is None:
            self._conclude(outcome, error)
            self._ending, self.is_complete = Ending(outcome, self._turn.saved, error), True
            self.wake_readers()

    def _conclude(self, outcome: Outcome, error: Exception | None) -> None:
        self.progress = Progress(
            self._saved(), outcome, None if error is None else ActorsError.describe(error)
        )

    def followed(self) -> None:
        """A reader in another worker has asked for the events."""
        self._followed_until = anyio.current_time() + _FOLLOWED_SECONDS
        self._publish_soon()

    def wait_for_events(self) -> Awaitable[None]:
        return self.until_woken()

    async def ending(self) -> Ending:
        while self._ending is None:
            await self.until_woken()
        return self._ending

    def _publish_soon(self) -> None:
        if not self._publishing and self.progress.outcome is None:
            self._publishing = True
            self._tasks.start_soon(self._keep_publishing)

    async def _keep_publishing(self) -> None:
        """Events for as long as someone follows. Saves at once, in case this worker dies."""
        try:
            while self.progress.outcome is None:
                is_followed = anyio.current_time() < self._followed_until
                has_saved = len(self._turn._state.saved) != self._published_saves
                if has_saved or (is_followed and len(self.items) > self._published):
                    self.progress = Progress(self._saved())
                    await self._publish(with_events=is_followed)
                elif not is_followed:
                    return
                await anyio.sleep_until(next_tick())
        finally:
            self._publishing = False

    async def _publish(self, with_events: bool = True) -> bool:
        publication, saves = self._publication(), len(self.progress.saved)
        if with_events and len(self.items) > self._published:
            fresh = events.packed(self.items[self._published :])
            publication = publication._replace(events=fresh, total=len(self.items))
        try:
            await self._shared.store.publish(publication)
        except (StoreError, SupervisorClosed) as error:
            if publication.until is not None:
                log = self._shared.settings.log
                log.error("store_failed", error, conversation_id=self.conversation_id)
            return False
        self._published, self._published_saves = max(self._published, publication.total), saves
        return True

    def _publication(self) -> Publication:
        ended = self.progress.outcome is not None
        until = self._shared.settings.clock._wall() + KEPT_FOR if ended else None
        return Publication(
            self.conversation_id, self.id, self.progress.packed(), until, self.parent_id
        )

    def _saved(self) -> list[int]:
        return [entry[POSITION] for entry in self._turn._state.saved]
