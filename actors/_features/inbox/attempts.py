"""One attempt to answer an inbox, as the actor sees it: before the grant, and after a failure."""

from dataclasses import dataclass

from actors._durations import SECOND
from actors._engine.observer import Skipped
from actors._engine.shared import Shared
from actors._errors import ActorsError
from actors._features.inbox import posts
from actors._history.log.draft import Draft
from actors._history.log.entries import ANSWER, POSITION, QUESTION
from actors.stores._protocol import Schedule

# The pause after each attempt. After the last, the posts are given up at once.
_BACKOFF = (1 * SECOND, 5 * SECOND, 0)


class NothingDue(ActorsError, Skipped):
    """Another turn has seen to the posts."""


@dataclass
class Attempt:
    number: int = 0
    tried: int = 0  # the last post that a handler has been given
    gives_up: bool = False  # no handler is to run: the posts enter the history unanswered
    _lease_id: str = ""

    async def begin(self, shared: Shared, owner: str, lease_id: str, draft: Draft) -> None:
        """Receive the posts, and count the attempt. The caller must have the lease."""
        inbox, waiting = await posts.read(shared, owner, draft.base.id)
        if not waiting and not inbox.tried:
            raise NothingDue
        self.number, self._lease_id = inbox.attempts + 1, lease_id
        self.gives_up = inbox.attempts >= len(_BACKOFF)
        if self.gives_up:  # later posts have had no chance yet, and stay
            waiting = [post for post in waiting if post.number <= inbox.tried]
        else:
            self.tried = waiting[-1].number if waiting else inbox.tried
            await self.put_off(shared, draft.base.id)
        if inbox.tried and all(post.number > inbox.tried for post in waiting):  # they were saved
            _carry_on(draft)
        draft.receive(waiting)
        if observing := shared.observing:
            now = shared.settings.clock._wall()
            fresh = [post for post in waiting if post.number > inbox.tried]
            waits = [max(0, now - post.stamp) / SECOND for post in fresh]
            observing.tell(lambda observer: observer.posts_taken(waits))
            if self.gives_up:
                observing.tell(lambda observer: observer.posts_given_up(len(waiting)))

    async def put_off(self, shared: Shared, id: str) -> None:
        if not self.gives_up:
            not_before = shared.settings.clock._wall() + _BACKOFF[self.number - 1]
            await self._write(shared, id, self.number, not_before)

    async def take_back(self, shared: Shared, id: str) -> None:
        """A shutdown is not an attempt."""
        if not self.gives_up:
            await self._write(shared, id, self.number - 1, 0)

    async def _write(self, shared: Shared, id: str, attempts: int, not_before: int) -> None:
        await shared.store.schedule(Schedule(id, self._lease_id, attempts, self.tried, not_before))


def _carry_on(draft: Draft) -> None:
    """Make the question that an earlier attempt left unanswered this turn's, for posts to join."""
    window = draft.kept
    questions = window.indexes(QUESTION)
    if questions and not window.kinds.endswith(ANSWER):
        draft.first_position = window.entries[questions[-1]][POSITION]
