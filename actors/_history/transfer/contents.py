"""What a conversation is created with, and the commits that store it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from actors._durations import NEVER
from actors._history.log.commit import Retention
from actors._history.log.entries import Entry
from actors._history.log.outline import UNBRANCHED, Outline
from actors._history.log.recency import backdated
from actors._history.log.records import Record, RecordChange
from actors._history.log.remembered import Remembered
from actors._history.log.state import NOTHING, Change, Details
from actors._history.log.summary import Summary
from actors._history.log.timers import Timer
from actors._history.message import Message
from actors._history.transfer.work import work_for

_IN_A_COMMIT = 2 * 2**20  # characters, so about 2,000 short messages


@dataclass(frozen=True)
class Contents:
    """What a conversation is created with. A time that is None is the time of creation."""

    metadata: str | None
    created: int | None = None
    updated: int | None = None
    entries: Sequence[Entry] = ()
    outline: Outline = UNBRANCHED
    window: Remembered = field(default_factory=lambda: Remembered.of(()))
    details: Details = NOTHING.details
    summary: Summary | None = None
    posts: Sequence[Sequence[Message]] = ()
    timers: Sequence[Timer] = ()

    def first_change(
        self, id: str, now: int, lifetime: int, retention: Retention, records: Sequence[Record]
    ) -> Change:
        """The commit that creates the conversation."""
        deadline, idle_timeout = min(now + lifetime, NEVER), retention.idle_timeout or NEVER
        rule, has_transcript = retention.window._name, retention.keep_transcript
        state = replace(
            NOTHING,
            id=id,
            window=self.window,
            outline=self.outline,
            next_position=len(self.entries),
            details=self.details._replace(rule=rule, has_transcript=has_transcript),
            summary=self.summary,
            metadata=self.metadata,
            deadline=deadline,
            idle_timeout=idle_timeout,
            expiry=min(deadline, now + idle_timeout),
            version=0,
            metadata_version=0,
        )
        time = now if self.updated is None else self.updated
        return Change(
            NOTHING,
            state,
            time=time,
            inserted=self.entries,
            erased=(),
            records=RecordChange(records) if records else None,
            added=(),
            unevicted=self.window,
            metadata_edit=(None, self.metadata),
            recency=backdated(time) if time < now else None,
        )

    def fits_one_commit(self) -> bool:
        return len(next(self.parts())) == len(self.entries)

    def parts(self) -> Iterator[Sequence[Entry]]:
        """The entries, in pieces that each suit one commit."""
        start = size = 0
        for end, entry in enumerate(self.entries):
            if size >= _IN_A_COMMIT:
                yield self.entries[start:end]
                start, size = end, 0
            size += work_for(entry)
        yield self.entries[start:]
