"""What an inbox's records say that a handler has left to do. No I/O."""

from collections import defaultdict
from collections.abc import Iterable

from actors._features.inbox.posts import ATTEMPTS, POST, RELEASED, SAVED, TIMER, WOKEN
from actors._features.inbox.timers import as_fired, timers_in
from actors._history.log.records import Record, Selection


class Agenda:
    SELECTIONS = tuple(map(Selection, (POST, RELEASED, TIMER, WOKEN, ATTEMPTS, SAVED)))

    def __init__(self, records: Iterable[Record], now: int) -> None:
        by_kind = defaultdict[str, list[Record]](list)
        for record in records:
            by_kind[record.kind].append(record)
        self.posts, self.woken, self._saved = by_kind[POST], by_kind[WOKEN], by_kind[SAVED]
        self.due_timers = [timer for timer in by_kind[TIMER] if (timer.due_at or 0) <= now]
        self.is_released = bool(by_kind[RELEASED] and self.posts)

        self.attempts = 0  # how many attempts have been counted
        self.tried = 0  # the number of the last post that a handler has run for
        self.retry_at: int | None = None
        for count in by_kind[ATTEMPTS]:
            # Ignore a count that was only for timers which have since been cancelled.
            if count.seq or self.woken or self._saved:
                self.attempts, self.tried, self.retry_at = int(count.key), count.seq, count.due_at
        self.retry_is_due = self.retry_at is not None and self.retry_at <= now
        self.new_posts = [p for p in self.posts if p.due_at is not None and p.seq > self.tried]

    def fired(self) -> list[Record]:
        """The `WOKEN` records that replace the timers which are now due."""
        return [as_fired(timer) for timer in self.due_timers]

    def keys(self) -> tuple[str, ...]:
        """The keys of the timers that have fired or are now due, earliest first."""
        return tuple(timer.key for timer in timers_in([*self.woken, *self.due_timers]))

    def saved_positions(self) -> list[int]:
        return [p for saved in self._saved for p in range(saved.seq, saved.seq + int(saved.key))]
