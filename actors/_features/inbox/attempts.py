"""One attempt to answer an inbox: a turn that counts itself before it is granted.

Once the attempt has the lease, it reads the agenda, which decides what kind of turn it is:

    the agenda                                  the turn
    a retry is due, and none is left            gives up
    a retry is due                              runs the handler, and is counted
    a new post or timer, and no retry pending   runs the handler, and is counted
    a new post or timer, before the retry       runs the handler, and leaves the count and the time
    nothing                                     is never granted

A post or a timer is new only once, so it brings at most one attempt that is not counted.
"""

import zlib
from collections.abc import Sequence
from contextlib import suppress

from actors._durations import NEVER, SECOND
from actors._engine.observer import Skipped
from actors._engine.records import Records
from actors._engine.settings import Settings
from actors._engine.turns.state import TurnState
from actors._errors import ActorsError, ConversationUnavailable, InvalidMessage
from actors._features.inbox.agenda import Agenda
from actors._features.inbox.posts import (
    ATTEMPTS,
    EXPIRY,
    HELD,
    PAUSE,
    POST,
    RELEASED,
    RETRYING,
    SAVED,
    TIMER,
    TIMER_PAUSE,
    UNANSWERED,
    WOKEN,
    posts_in,
)
from actors._history.log.draft import Draft
from actors._history.log.entries import ANSWER, POSITION, QUESTION
from actors._history.log.records import Record, RecordChange, Selection
from actors._history.log.spans import covers
from actors._history.log.state import State
from actors._history.message import Message
from actors.stores._protocol import Condition

# The longest pause before retrying a failed commit that gives up.
_LONGEST_WAIT_TO_GIVE_UP = 3600 * SECOND
_WARNING = 5 * SECOND  # how long before an expiry the loss of its posts is logged
# The records that schedule the next attempt. `_schedule` replaces all of them each time.
_SCHEDULE = (
    Selection(ATTEMPTS),
    Selection(EXPIRY, RETRYING),
    Selection(PAUSE),
    Selection(TIMER_PAUSE),
)


class NothingDue(ActorsError, Skipped):
    """Another turn has handled the posts, or they are not due yet."""


class Attempt(TurnState):
    is_retried = True
    taken_at_the_end = *_SCHEDULE, Selection(WOKEN), Selection(SAVED)

    agenda: Agenda  # as it was when the attempt got the lease
    _base: State

    def __init__(self, records: Records, settings: Settings, owner: str, id: str) -> None:
        super().__init__(keep_partial=True, timeout=settings.turn_timeout)
        self._records, self._settings, self._owner, self._id = records, settings, owner, id
        self.gives_up = False  # no handler is to run: the posts enter the history unanswered
        self._count = 0  # the number of attempts, including this one if it is counted
        self._is_counted = False
        self._tried = 0  # the number of the last post that a handler has run for
        self._lease_id = ""
        # `SAVED` records of the received posts' positions, stored by a save.
        self._received: list[Record] = []

    def may_be_refused(self) -> bool:
        return False  # the dispatcher has already checked the backlog

    async def before_grant(self, draft: Draft, lease_id: str) -> None:
        found = await self._records.read(self._owner, self._id, *Agenda.SELECTIONS)
        agenda = self.agenda = Agenda(found.records, self._records.now())
        self._base, self._lease_id = draft.base, lease_id
        self._count, self._tried = agenda.attempts, agenda.tried
        # The posts are still held if another call has begun to wait.
        is_released = agenda.is_released and not draft.waiting.is_awaiting
        if agenda.retry_is_due and agenda.attempts > len(self._settings.post_retries):
            await self._prepare_to_give_up(draft)
        elif agenda.retry_is_due or agenda.new_posts or agenda.due_timers or is_released:
            await self._prepare_to_run(draft)
        else:
            await self._keep_waiting()
            raise NothingDue

    async def _prepare_to_run(self, draft: Draft) -> None:
        agenda, leaves_posts = self.agenda, draft.waiting.is_awaiting
        self._is_counted = agenda.retry_is_due or agenda.retry_at is None
        self._count += self._is_counted
        posts = agenda.new_posts if leaves_posts else agenda.posts
        self._tried = max([agenda.tried, *(post.seq for post in posts)])

        due = [Selection(TIMER, timer.key, timer.seq, timer.seq) for timer in agenda.due_timers]
        namesakes = [Selection(WOKEN, timer.key) for timer in agenda.due_timers]
        put = [*agenda.fired(), *self._warning_for_held_posts()]
        firing = RecordChange(put, [*due, *namesakes, Selection(RELEASED)])
        still_there = [Condition(timer, least=1) for timer in due]
        retry_at = self._next_retry(self._stretch_after_a_death())
        if not await self._schedule(retry_at, firing, *still_there):
            await self._edit(RecordChange(erase=[Selection(PAUSE), Selection(TIMER_PAUSE)]))
            raise NothingDue  # the next search finds whatever is still due

        self.woken, now = agenda.keys(), self._records.now()
        waits = [max(0, now - (post.due_at or 0)) / SECOND for post in agenda.new_posts]
        self._settings.telemetry.tell(lambda observer: observer.posts_taken(waits))
        if leaves_posts:  # receiving the posts would close the call that waits
            await self._set_aside(agenda.posts)
        elif messages := self._begin_receiving(draft, posts):
            draft.receive(messages, Selection(POST, "", high=self._tried))
            self._note_received(draft, len(messages))

    async def _prepare_to_give_up(self, draft: Draft) -> None:
        """Put the posts that were tried into the draft, marked as unanswered.

        Later posts and timers have not been tried yet, so they stay.
        """
        self.gives_up = self._is_counted = True
        self._count += 1
        await self._schedule(self._next_retry())  # in case the commit fails
        if draft.waiting.is_awaiting:
            return
        posts = [post for post in self.agenda.posts if post.seq <= self._tried]
        if messages := self._begin_receiving(draft, posts):
            draft.receive([*map(_marked, messages)], Selection(POST, "", high=self._tried))

    async def _keep_waiting(self) -> None:
        """Nothing is due, so reschedule, and log a warning if posts are about to expire."""
        agenda = self.agenda
        await self._set_aside(agenda.posts)
        is_expiring = self._records.now() >= self._warn_at()
        put = [] if is_expiring else self._warning_for_held_posts()
        erase = [Selection(RELEASED), Selection(EXPIRY, HELD)]
        await self._schedule(agenda.retry_at, RecordChange(put, erase))
        if is_expiring and (count := len(agenda.posts) + len(agenda.saved_positions())):
            self._settings.log.loud("posts_expiring", conversation_id=self._id, count=count)

    def _warn_at(self) -> int:
        """The time just before the conversation expires, if nothing follows this attempt."""
        base, expiry = self._base, self._base.expiry
        if self._tried:  # `_schedule` will delay the expiry
            expiry = min(base.deadline, self._records.now() + base.idle_timeout)
        return NEVER if expiry == NEVER else expiry - min(_WARNING, base.idle_timeout // 2)

    def _warning_for_held_posts(self) -> list[Record]:
        is_holding = self.agenda.posts and self._base.details.waiting.is_awaiting
        due_at = self._warn_at()
        return [Record(EXPIRY, HELD, due_at=due_at)] if is_holding and due_at != NEVER else []

    def _begin_receiving(self, draft: Draft, posts: Sequence[Record]) -> list[Message]:
        tried = self.agenda.tried
        # An earlier attempt saved the older posts.
        if tried and all(post.seq > tried for post in posts):
            _carry_on(draft)
        return [message for post in posts_in(posts) for message in post.messages]

    def _note_received(self, draft: Draft, count: int) -> None:
        self._received.append(Record(SAVED, str(count), draft.next_position - count))

    def receive(self, messages: tuple[Message, ...], taken: Selection) -> None:
        super().receive(messages, taken)
        self._note_received(self.draft, len(messages))

    def begin_save(self) -> Draft:
        saving = super().begin_save()
        self._received = [r for r in self._received if not covers(saving.erased, r.seq)]
        if self._received:
            saving.change_records(RecordChange(tuple(self._received)))
        return saving

    async def after_failure(self, is_shutdown: bool) -> None:
        """Schedule the retry, counting from now. A shutdown uses no attempt, and needs no wait."""
        if is_shutdown:
            self._count = max(0, self._count - 1)
            await self._schedule(0)
            return
        await self._schedule(self._next_retry())
        if any(post.due_at is not None for post in self.agenda.posts):
            # Read the posts again, since the turn may have saved some.
            with suppress(ConversationUnavailable):
                tried = Selection(POST, "", high=self._tried)
                await self._set_aside((await self._records.read(None, self._id, tried)).records)

    def _stretch_after_a_death(self) -> float:
        """The factor by which the wait for a retry grows if this attempt's worker dies.

        A handler that kills its worker takes every other running attempt with it. With equal waits
        they would meet again at each retry, and all be given up. So once an attempt is a retry,
        each conversation waits up to a quarter longer, by an amount that is its own.
        """
        return 1 + zlib.crc32(self._id.encode()) / 2**32 / 4 if self._count > 1 else 1

    def _next_retry(self, stretch: float = 1) -> int | None:
        if not self._is_counted:
            return self.agenda.retry_at
        delays = self._settings.post_retries
        extra = self._count - len(delays) - 1
        if extra < 0:
            wait = int(delays[self._count - 1] * stretch)
        elif extra == 0:  # the last attempt, after which the inbox is given up at once
            wait = 0
        else:
            wait = min(2**extra * SECOND, _LONGEST_WAIT_TO_GIVE_UP)
        return min(self._records.now() + wait, NEVER)

    async def _schedule(
        self, retry_at: int | None, also: RecordChange | None = None, *conditions: Condition
    ) -> bool:
        """Store the count of attempts, and the time of the next.

        A conversation is not idle while its posts are being retried, so this puts off its expiry.
        If the retry is far off, it also stores a record that is due in time to put it off again.
        """
        put, now = list[Record](), self._records.now()
        keeps_alive = retry_at is not None and self._tried > 0 and not self.gives_up
        if retry_at is not None:
            put.append(Record(ATTEMPTS, str(self._count), self._tried, due_at=retry_at))
            look_at = min(now + self._base.idle_timeout // 2, self._base.deadline - _WARNING)
            if keeps_alive and now < look_at < retry_at:
                put.append(Record(EXPIRY, RETRYING, self._tried, due_at=look_at))
        change = RecordChange(put, _SCHEDULE).then(also or RecordChange())
        return await self._edit(change, *conditions, is_activity=keeps_alive)

    async def _set_aside(self, posts: Sequence[Record]) -> None:
        """Store the posts again with no due time, so that the dispatcher's search skips them.

        That must not bring back one that has left the inbox. Posts leave oldest first, so it is
        enough to check that the first is still there.
        """
        if put := [post._replace(due_at=None) for post in posts if post.due_at is not None]:
            first = Selection(POST, "", put[0].seq, put[0].seq)
            await self._edit(RecordChange(put), Condition(first, least=1))

    async def _edit(
        self, change: RecordChange, *conditions: Condition, is_activity: bool = False
    ) -> bool:
        """Edit records under the lease. Return False if a condition did not hold, or if the lease
        or the conversation is lost."""
        with suppress(ConversationUnavailable):
            options = {"lease_id": self._lease_id, "is_activity": is_activity}
            edited = await self._records.edit(None, self._id, change, *conditions, **options)
            return edited.unmet is None
        return False


def _marked(message: Message) -> Message:
    with suppress(InvalidMessage):  # a post with full metadata must still leave the inbox
        return Message.of(message, metadata={**message.metadata, UNANSWERED: True})
    return message


def _carry_on(draft: Draft) -> None:
    """Extend the turn back to a question that an earlier attempt left unanswered, so that new posts
    join it."""
    window = draft.kept
    questions = window.indexes(QUESTION)
    if questions and not window.kinds.endswith(ANSWER):
        draft.first_position = window.entries[questions[-1]][POSITION]
