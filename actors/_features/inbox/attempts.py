"""One attempt to answer an inbox: a turn that counts itself before it is granted."""

from collections.abc import Sequence
from contextlib import suppress

from actors._durations import SECOND
from actors._engine.observer import Skipped
from actors._engine.records import Records
from actors._engine.settings import Settings
from actors._engine.turns.state import TurnState
from actors._errors import ActorsError, ConversationUnavailable
from actors._features.inbox.posts import ATTEMPTS, HELD, PAUSE, POST, SEEN, posts_in
from actors._history.log.draft import Draft
from actors._history.log.entries import ANSWER, POSITION, QUESTION
from actors._history.log.records import Record, RecordChange, Selection
from actors.stores._protocol import Condition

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
        self._leaves_posts = False  # a call waits, so the posts stay in the inbox

    def may_be_refused(self) -> bool:
        return False  # the dispatcher has already asked

    async def before_grant(self, draft: Draft, lease_id: str) -> None:
        """Receive the posts, and count the attempt."""
        found = await self._records.read(
            self._owner, self._id, Selection(POST), Selection(ATTEMPTS), Selection(SEEN)
        )
        waiting, self._lease_id = posts_in(found.records), lease_id
        earlier = [(int(r.key), r.seq) for r in found.records if r.kind == ATTEMPTS]
        attempts, tried = max(earlier, default=(0, 0))
        if not waiting and not tried:
            await self._write()
            raise NothingDue
        seen = max((record.seq for record in found.records if record.kind == SEEN), default=0)
        if draft.waiting.is_awaiting and not tried and waiting[-1].number <= seen:
            await self._hold(seen)
            raise NothingDue
        self._leaves_posts = draft.waiting.is_awaiting
        self._number, self.gives_up = attempts + 1, attempts >= len(_BACKOFF)
        if self.gives_up:  # later posts have had no chance yet, and stay
            waiting = [post for post in waiting if post.number <= tried]
        else:
            self._tried = waiting[-1].number if waiting else tried
            await self.after_failure(is_shutdown=False)  # now, since its worker may die
        if self._leaves_posts:  # to receive them would close the call
            return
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
        seen = [Record(SEEN, seq=self._tried)] if self._leaves_posts else []
        await self._write([counted, *seen] if is_shutdown else [counted, pause, *seen])

    async def _hold(self, seen: int) -> None:
        """Keep the dispatcher away, unless a post has just come. Under the lease, the call cannot
        stop waiting meanwhile."""
        nothing_new = Condition(Selection(POST, "", low=seen + 1), most=0)
        await self._write([Record(PAUSE, HELD), Record(SEEN, seq=seen)], nothing_new)

    async def _write(self, records: Sequence[Record] = (), *conditions: Condition) -> None:
        change = RecordChange(records, erase=(*self.taken_at_the_end, Selection(SEEN)))
        with suppress(ConversationUnavailable):  # or the lease is lost. Its commit will find out.
            await self._records.edit(None, self._id, change, *conditions, lease_id=self._lease_id)


def _carry_on(draft: Draft) -> None:
    """Make the question that an earlier attempt left unanswered this turn's, for posts to join."""
    window = draft.kept
    questions = window.indexes(QUESTION)
    if questions and not window.kinds.endswith(ANSWER):
        draft.first_position = window.entries[questions[-1]][POSITION]
