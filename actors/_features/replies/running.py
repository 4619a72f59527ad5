"""A reply in the worker that runs it: it drives the answer, and publishes what others need."""

from collections.abc import AsyncIterable, Awaitable, Callable

import anyio
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from actors._durations import SECOND
from actors._engine.eventlog import EventLog
from actors._engine.turns.turn import Turn
from actors._errors import ActorsError, InvalidMessage, StoreError, SupervisorClosed
from actors._features.replies import events
from actors._features.replies.feed import Ending, Feed, Outcome, Progress, next_tick
from actors._features.replies.shelf import KEPT_FOR, Publisher
from actors._history.log.entries import POSITION
from actors._retry import Attempts
from actors._runtime import Runtime

Answer = Callable[[Turn], AsyncIterable[object]]

_FOLLOWED_SECONDS = 5  # after a follower last asked, which it does every two
_EVENTS_BETWEEN_CHECKPOINTS = 64


class Running(Feed):
    def __init__(
        self, runtime: Runtime, log: EventLog, tasks: TaskGroup, turn: Turn, publisher: Publisher
    ) -> None:
        super().__init__(runtime, turn.conversation_id, publisher.id, publisher.parent_id)
        self._log, self._tasks, self._publisher = log, tasks, publisher
        self._turn, turn._reply_id = turn, self.id
        self._ending: Ending | None = None
        self._size = 0  # of its events
        self._published_saves = 0
        self._followed_until = 0.0
        self._publishing = False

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
        async for _ in Attempts(seconds=KEPT_FOR / SECOND, longest_pause=1):
            is_published = await self._publish()
            self.close(outcome, error)
            if is_published:
                return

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
                if has_saved or (is_followed and len(self.items) > self._publisher.total):
                    self.progress = Progress(self._saved())
                    await self._publish(with_events=is_followed)
                elif not is_followed:
                    return
                await anyio.sleep_until(next_tick())
        finally:
            self._publishing = False

    async def _publish(self, with_events: bool = True) -> bool:
        progress = self.progress
        try:
            await self._publisher.publish(progress, self.items if with_events else ())
        except (StoreError, SupervisorClosed) as error:
            if progress.outcome is not None and self._ending is None:
                self._log.error("store_failed", error, conversation_id=self.conversation_id)
            return isinstance(error, SupervisorClosed)  # since it would never succeed
        self._published_saves = len(progress.saved)
        return True

    def _saved(self) -> list[int]:
        return [entry[POSITION] for entry in self._turn._state.saved]
