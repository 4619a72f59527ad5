"""A conversation as of one commit, and the change that leads from one such state to the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from actors._durations import NEVER
from actors._history.log.dialogue import WHOLE, Dialogue
from actors._history.log.entries import POSITION, TIME, Entry
from actors._history.log.outline import ROOT, UNBRANCHED, Outline
from actors._history.log.records import RecordChange
from actors._history.log.remembered import Remembered
from actors._history.log.spans import Spans
from actors._history.log.summary import Summary, text_on_branch
from actors._history.log.usage import UNUSED, Usage
from actors._history.log.waiting import NOBODY, Waiting

_RULES_NOTED = 3


class Details(NamedTuple):
    """The fields that no query filters on. A store keeps them as one value, in this order, so a
    new field goes at the end with a default, and needs no migration."""

    # From this position on, the window has every question of the transcript, in order.
    # So a rewind that erases from here on erases only the turns that it was asked to.
    intact_from: int = 0
    cut: bool = False  # whether dialogue was evicted from just ahead of the window
    rewrites: int = 0  # counts replaces and clears, which invalidate a summary in progress
    has_transcript: bool | None = None  # None after a migration that could not tell
    dialogue: Dialogue = WHOLE
    rule: str = ""  # the name of the window rule that was applied last, if that is known
    openings: tuple[tuple[str, int], ...] = ()  # where the windows of earlier rules began
    waiting: Waiting = NOBODY
    usage: Usage = UNUSED
    has_files: bool = False  # whether any message's files are stored apart

    @staticmethod
    def parse(fields: Sequence[Any]) -> "Details":
        """Build `Details` from its fields, given as JSON lists or as plain tuples."""
        raw = Details(*fields)
        replaced, kept, window_only = raw.dialogue
        # Share the defaults, so that the garbage collector has fewer objects to track.
        dialogue = WHOLE
        if replaced or kept or window_only:
            dialogue = Dialogue(_pairs(replaced), _pairs(kept), tuple(window_only))
        return raw._replace(
            dialogue=dialogue,
            openings=_pairs(raw.openings) if raw.openings else (),
            waiting=Waiting.parse(raw.waiting),
            usage=Usage._make(raw.usage) if any(raw.usage) else UNUSED,
        )


def _pairs(lists: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(map(tuple, lists))


@dataclass(slots=True)
class State:
    """All that a turn needs. It never changes once committed, so it is shared freely."""

    id: str
    window: Remembered
    outline: Outline
    next_position: int
    details: Details
    summary: Summary | None
    metadata: str | None
    deadline: int  # the end of its lifetime
    idle_timeout: int
    expiry: int  # the deadline or the idle deadline, whichever is sooner
    version: int  # counts commits
    metadata_version: int
    generation: int  # counts the changes that a cached copy cannot catch up with by appending
    receipts: str  # who committed last: see _leases/receipts.py
    is_widened: bool = False  # this worker has put evicted messages back in the window

    def newest(self) -> tuple[int, int]:
        """The position and the time of the window's last message."""
        if not self.window.entries:
            return -1, 0
        last = self.window.entries[-1]
        return last[POSITION], last[TIME] or 0

    def evicted(self) -> Spans:
        """Where to look for the dialogue that lies between the summary and the window."""
        covers = self.summary and text_on_branch(self.summary, self.outline) is not None
        summarised = self.summary[0] if self.summary and covers else ROOT
        dialogue = self.details.dialogue
        return dialogue.evicted(self.window, self.outline, self.next_position, summarised)

    def has_summary_of(self, earlier: "State") -> bool:
        """Whether the conversation has not been summarised, replaced or cleared since `earlier`."""
        return (self.summary, self.details.rewrites) == (earlier.summary, earlier.details.rewrites)

    def details_under(self, rule: str) -> Details:
        """The details under a new window rule.

        They record where the previous rule's window begins, in case that rule is used again.
        """
        details, opening = self.details, self.window.opening()
        noted = [(details.rule, self.next_position if opening is None else opening)]
        others = [each for each in (*noted, *details.openings) if each[0] not in (rule, "")]
        return details._replace(rule=rule, openings=tuple(others[:_RULES_NOTED]))


# What comes before a conversation's first state, and what a reader with no cache knows.
# No stored conversation has its `metadata_version`, so it is never taken to be current.
NOTHING = State(
    id="",
    window=Remembered.of(()),
    outline=UNBRANCHED,
    next_position=0,
    details=Details(),
    summary=None,
    metadata=None,
    deadline=0,
    idle_timeout=NEVER,
    expiry=0,
    version=-1,
    metadata_version=-1,
    generation=0,
    receipts="",
)


@dataclass(slots=True)
class Change:
    """One commit: the next state, and the little that a store must write to get there."""

    base: State
    state: State
    time: int
    inserted: Sequence[Entry]
    erased: Spans  # erased before `inserted` is written
    records: RecordChange | None
    added: Sequence[Entry]  # the messages that it adds, even any that the window evicts at once
    unevicted: Remembered  # the window before it was cut to size
    # The metadata as the turn found it, and as the turn left it.
    metadata_edit: tuple[str | None, str | None] | None
    # if true, the conversation's times and place in the listing do not change
    is_quiet: bool = False
    recency: int | None = None  # its place in the listing, if not the top: see `recency.py`

    def change_records(self, more: RecordChange) -> None:
        self.records = more if self.records is None else self.records.then(more)

    def versions(self) -> tuple[int, int | None]:
        state = self.state
        return state.version, None if self.metadata_edit is None else state.metadata_version
