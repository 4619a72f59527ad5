"""One attempt to answer an inbox: a turn that counts itself before it is granted."""

from contextlib import suppress

from actors._durations import SECOND
from actors._engine.observer import Skipped
from actors._engine.records import Records
from actors._engine.settings import Settings
from actors._engine.turns.state import TurnState
from actors._errors import ActorsError, ConversationUnavailable
from actors._features.inbox.posts import ATTEMPTS, PAUSE, POST, posts_in
from actors._history.log.draft import Draft
from actors._history.log.entries import ANSWER, POSITION, QUESTION
from actors._history.log.records import Record, RecordChange, Selection

# The pause after each attempt. After the last, the posts are given up at once.
_BACKOFF = (1 * SECOND, 5 * SECOND, 0)


class NothingDue(ActorsError, Skipped):
    """Another turn has seen to the posts."""


class Attempt(TurnState):
    is_retried = True
    taken_at_the_end = Selection(ATTEMPTS), Selection(PAUSE)

    def __init__(self, records: Records, settings: Settings, owner: str, id: str) -> None:
        super().__init__(keep_partial=True, timeout=settings.turn_timeout)
        self._records, self._settings, self._owner, self._id = records, settings, owner, id
        self.gives_up = False  # no handler is to run: the posts enter the history unanswered
        self._number = 0
        self._tried = 0  # the last post that a handler has been given
        self._lease_id = ""

    def may_be_refused(self) -> bool:
        return False  # the dispatcher has already asked

    async def before_grant(self, draft: Draft, lease_id: str) -> None:
        """Receive the posts, and count the attempt."""
        found = await self._records.read(
            self._owner, self._id, Selection(POST), Selection(ATTEMPTS)
        )
        waiting, self._lease_id = posts_in(found.records), lease_id
        earlier = [(int(r.key), r.seq) for r in found.records if r.kind == ATTEMPTS]
        attempts, tried = max(earlier, default=(0, 0))
        if not waiting and not tried:
            await self._write()
            raise NothingDue
        self._number, self.gives_up = attempts + 1, attempts >= len(_BACKOFF)
        if self.gives_up:  # later posts have had no chance yet, and stay
            waiting = [post for post in waiting if post.number <= tried]
        else:
            self._tried = waiting[-1].number if waiting else tried
            await self.after_failure(is_shutdown=False)  # now, since its worker may die
        fresh = [post for post in waiting if post.number > tried]
        if tried and len(fresh) == len(waiting):  # those that were tried have been saved
            _carry_on(draft)
        if waiting:
            messages = [message for post in waiting for message in post.messages]
            draft.receive(messages, Selection(POST, "", high=waiting[-1].number))
        waits = [max(0, self._records.now() - post.time) / SECOND for post in fresh]
        self._settings.telemetry.tell(lambda observer: observer.posts_taken(waits))
        if self.gives_up:
            self._settings.telemetry.tell(lambda observer: observer.posts_given_up(len(waiting)))

    async def after_failure(self, is_shutdown: bool) -> None:
        """A shutdown is not an attempt."""
        if self.gives_up:
            return
        counted = Record(ATTEMPTS, str(self._number - is_shutdown), self._tried, due_at=0)
        pause = Record(PAUSE, expires_at=self._records.now() + _BACKOFF[self._number - 1])
        await (self._write(counted) if is_shutdown else self._write(counted, pause))

    async def _write(self, *records: Record) -> None:
        change = RecordChange(records, erase=self.taken_at_the_end)
        with suppress(ConversationUnavailable):  # or the lease is lost. Its commit will find out.
            await self._records.edit(None, self._id, change, lease_id=self._lease_id)


def _carry_on(draft: Draft) -> None:
    """Make the question that an earlier attempt left unanswered this turn's, for posts to join."""
    window = draft.kept
    questions = window.indexes(QUESTION)
    if questions and not window.kinds.endswith(ANSWER):
        draft.first_position = window.entries[questions[-1]][POSITION]
