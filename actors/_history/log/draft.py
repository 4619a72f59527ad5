"""A request's private edits to a conversation. `commit.py` turns them into a `Change`.

Most drafts only add, so they are the committed window and a few entries more. The other edits
take entries out of the window, and differ in what happens to the transcript:

    replace     leaves it alone
    fork        leaves it alone, and starts another branch
    rewind      erases those messages, and their descendants
    clear       erases everything
    rewrite     changes one message in both
"""

import copy
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from actors._history.calls.deferrals import carried_over, not_run
from actors._history.calls.strays import without_strays
from actors._history.jsontext import checked_metadata
from actors._history.log import metadata
from actors._history.log.dialogue import WHOLE, Dialogue
from actors._history.log.entries import (
    ALIAS,
    ANSWER,
    BODY,
    FORMAT,
    IN_TRANSCRIPT,
    JOINED,
    KIND,
    METADATA,
    PINNED,
    POSITION,
    QUESTION,
    ROLES,
    SYSTEMS,
    TIME,
    TOOL,
    Entry,
    entry_of,
    id_of,
    joined,
    messages_of,
    position_in,
    with_metadata,
)
from actors._history.log.matching import match
from actors._history.log.outline import GROWING, ROOT, UNBRANCHED, Outline
from actors._history.log.records import RecordChange, Selection
from actors._history.log.remembered import Remembered
from actors._history.log.spans import Spans, covers, minus, spans_of
from actors._history.log.state import Change, State
from actors._history.log.streamed import Streamed
from actors._history.log.summary import Summary, without_covered
from actors._history.log.waiting import Deferral
from actors._history.message import Message

INTERRUPTED = "interrupted"
_kind_of, _format_of = itemgetter(KIND), itemgetter(FORMAT)

SummaryChoice = Literal["drop", "keep", "restore"]


class _DroppedSummary(NamedTuple):
    """The fields of a draft that `replace` changes when it drops the summary, as they were."""

    summary: Summary | None
    rewritten: bool
    dialogue: Dialogue
    evicted: Spans  # the evicted dialogue that was waiting to be summarised


class Draft:
    """One turn's edits. The draft's window is `kept` followed by `added`.

    Every field but the metadata holds an immutable value, so a shallow copy is a snapshot.
    """

    # Few drafts set these two fields, so their defaults are on the class.
    added_again: tuple[int, ...] = ()  # the positions of messages that were stored once already
    _as_switched: tuple[Remembered, tuple[Entry, ...]] | None = None  # see `began_on_branch`

    def __init__(self, base: State) -> None:
        self.base = base
        self.kept = base.window
        self.added: tuple[Entry, ...] = ()
        self.displaced: tuple[Entry, ...] = ()  # out of the window, but still in the transcript
        self.erased: Spans = ()
        self.overwritten: tuple[Entry, ...] = ()  # the new versions of stored entries
        self.outline = base.outline
        self.next_position = base.next_position
        self.turn_start = base.next_position  # entries from this position on are this turn's own
        # like `turn_start`, but `replace` does not move it
        self.first_position = base.next_position
        self.cut = base.details.cut
        self.dialogue = base.details.dialogue
        self.summary = base.summary
        self.waiting = base.details.waiting
        self.rewritten = False
        self.cleared = False
        self.taken: tuple[Selection, ...] = ()  # the records that its commit erases
        self.records: RecordChange | None = None  # what else its commit does to records
        self.reshaped = False  # it has taken messages back, or moved to another branch
        # True while no edit has followed `instead_of`, so that there is nothing to store.
        self.only_forked = False
        self.metadata_snapshot = base.metadata
        self._metadata: dict[str, Any] | None = None
        self._intact_from = base.details.intact_from
        # The draft as it was before a rewind. A turn that is interrupted before its new reply
        # begins goes back to this.
        self._before_rewind: Draft | None = None
        self._taken_back: tuple[str, ...] = ()  # the ids of rewound messages
        # What `replace` dropped, which can be restored until a save or an erasure makes the drop
        # final.
        self._dropped: _DroppedSummary | None = None
        self._streamed: Streamed | None = None

    def window(self) -> Remembered:
        return self.kept.extended(self.added)

    def messages(self) -> tuple[Message, ...]:
        return messages_of(self.kept.entries + self.added, self.base.id)

    def as_plain_chat(self) -> list[dict[str, str]] | None:
        """The prompt, if this is only questions and answers in plain text, a question first.

        Most chats are, and they need no repair, so this spares making a `Message` of each entry.
        """
        entries = self.kept.entries + self.added
        if (
            self.summary
            or not entries
            or entries[0][KIND] != QUESTION
            or any(map(_format_of, entries))
        ):
            return None
        if PINNED in self.kept.kinds or PINNED in map(_kind_of, self.added):
            return None
        return [{"role": ROLES[entry[KIND]], "content": entry[BODY]} for entry in entries]

    def own_count(self, window: Remembered) -> int:
        """How many of the window's last entries this turn added."""
        count = 0
        for entry in reversed(window.entries):
            if entry[POSITION] < self.turn_start:
                break
            count += 1
        return count

    @property
    def metadata(self) -> dict[str, Any]:
        if self._metadata is None:
            self._metadata = metadata.parsed(self.metadata_snapshot)
        return self._metadata

    @metadata.setter
    def metadata(self, value: dict[str, Any]) -> None:
        self._metadata = metadata.parsed(checked_metadata(value))

    def metadata_text(self) -> str | None:
        if self._metadata is None:
            return self.metadata_snapshot
        return checked_metadata(self._metadata)

    def add(self, messages: Sequence[Message]) -> None:
        if self.waiting.deferrals:
            for index, message in enumerate(messages):
                if message._role == "user":
                    self._append(messages[:index])  # these may be the waiting calls' results
                    self.close_calls()
                    messages = messages[index:]
                    break
        self._append(messages)

    def _append(self, messages: Sequence[Message]) -> None:
        if messages and self.outline.head != GROWING:
            self.outline = self.outline.grown(self.next_position)
        added = [*self.added]
        for message in messages:
            entry = entry_of(message, self.next_position)
            if message._id and message._metadata and self._was_stored(message._id):
                entry = _as_asked_again(entry)
                self.added_again += (self.next_position,)
            if self._before_rewind and message._role in ("assistant", "tool"):
                self._before_rewind = None
            added.append(entry)
            self.next_position += 1
            self.only_forked = False
            if self._streamed is not None:
                self._streamed, removed = self._streamed.make_way(added, message)
                self.next_position -= removed
        self.added = tuple(added)

    def add_streamed(self, message: Message) -> None:
        """Add text that was streamed. A later message with the same text may replace it."""
        earlier, self._streamed = self._streamed, None
        self.add((message,))
        self._streamed = Streamed.ending_with(self.added, earlier)

    def add_relayed(self, messages: Sequence[Message]) -> None:
        """Add the messages that `relay` assembled, without replacing any streamed text.

        Their text was published separately from the streamed text, so both must be stored.
        """
        self._streamed = None
        self.add(messages)

    def defer(self, deferral: Deferral, id: str) -> None:
        self.waiting = self.waiting.plus(deferral, id)
        self._streamed = None  # replacing streamed text would move the call to another position

    def stop_waiting(self, place: tuple[int, int]) -> None:
        self.waiting = self.waiting.minus(place)

    def close_calls(self) -> None:
        """End every wait, on every branch."""
        self.waiting = self.waiting.closed()
        self.answer_closed_calls()

    def answer_closed_calls(self) -> None:
        """Add a "not run" result for each closed call on this branch.

        These results are not the turn's answer, so they do not make its fork or rewind final.
        """
        if self.waiting.deferrals:
            only_forked, before_rewind = self.only_forked, self._before_rewind
            self._append(not_run(self.kept.entries + self.added, self.waiting))
            self.only_forked, self._before_rewind = only_forked, before_rewind

    def receive(self, messages: Sequence[Message], taken: Selection) -> None:
        """Add messages from the inbox, and erase the `taken` records that held them on commit.

        The messages become part of this turn's question, if it has one.
        """
        own = set(map(_kind_of, self.own_entries()))
        if self.waiting.deferrals:
            self.close_calls()
        # A turn that has added tool results but no question is working on a question that is
        # stored.
        has_question = QUESTION in own or (TOOL in own and QUESTION in self.kept.kinds)
        self.add_to_turn(messages, has_question)
        self.taken += (taken,)

    def add_to_turn(self, messages: Sequence[Message], has_question: bool = True) -> None:
        """Like `add`, but once the turn has a question, a user message starts no new turn."""
        first_position = self.next_position
        self.add(messages)
        added = list(self.added)
        for index, entry in enumerate(added):
            if entry[POSITION] >= first_position:
                added[index] = joined(entry) if has_question else entry
                has_question = has_question or entry[KIND] == QUESTION
        self.added = tuple(added)

    def change_records(self, change: RecordChange) -> None:
        self.records = change if self.records is None else self.records.then(change)

    def amend(self, position: int, message: Message) -> None:
        """Put `message` in the place of an entry that is not committed yet."""

        def replaced(entry: Entry) -> Entry:
            new = entry_of(message, position, entry[IN_TRANSCRIPT])
            return joined(new) if entry[KIND] == JOINED else new

        self._change_uncommitted(position, replaced)

    def annotate(self, position: int, changes: dict[str, Any]) -> None:
        """Set keys in the metadata of an entry that is not committed yet."""
        self._change_uncommitted(
            position, lambda entry: with_metadata(entry, metadata.updated(entry[METADATA], changes))
        )

    def _change_uncommitted(self, position: int, change: Callable[[Entry], Entry]) -> None:
        def amended(entry: Entry) -> Entry:
            return change(entry) if entry[POSITION] == position and entry[TIME] is None else entry

        self.added = tuple(map(amended, self.added))
        if (kept := tuple(map(amended, self.kept.entries))) != self.kept.entries:
            self.kept = Remembered.of(kept, self.kept.counts)

    def rewrite(self, old: Entry, message: Message) -> None:
        """Put `message` in the place of a stored entry, on any branch, under the same id."""
        new = entry_of(
            message, old[POSITION], old[IN_TRANSCRIPT], old[TIME], old[ALIAS], old[SYSTEMS]
        )
        new = joined(new) if old[KIND] == JOINED else new
        entries = [
            new if entry[POSITION] == old[POSITION] else entry for entry in self.kept.entries
        ]
        self.kept = Remembered.of(entries, self.kept.counts)
        self.overwritten = tuple(sorted((*self.overwritten, new)))
        # These flags invalidate other workers' caches, and any summary that is being written.
        self.reshaped = self.rewritten = True

    def own_entries(self) -> tuple[Entry, ...]:
        """The entries that this turn has added and that are still in the window, saved or not."""
        entries = self.kept.entries + self.added
        return tuple(entry for entry in entries if entry[POSITION] >= self.first_position)

    def fold(self, summary: Summary, covered: Sequence[Entry]) -> None:
        """Swap these messages, whether evicted or still remembered, for a summary of them."""
        positions = {entry[POSITION] for entry in covered}
        indexes = [i for i, entry in enumerate(self.kept.entries) if entry[POSITION] in positions]
        self.summary, self.displaced, self.cut = summary, tuple(covered), True
        # Some covered messages were evicted already, and a reader may be fetching what this erases.
        self.reshaped = len(indexes) < len(covered)
        if not positions.isdisjoint(self.dialogue.window_only):
            window_only = tuple(p for p in self.dialogue.window_only if p not in positions)
            self.dialogue = self.dialogue._replace(window_only=window_only)
        self._set_window(self.kept.without(indexes))

    def _was_stored(self, id: str) -> bool:
        return id in self._taken_back or position_in(self.base.id, id) is not None

    def replace(self, messages: Sequence[Message], summary: SummaryChoice = "drop") -> None:
        before = self.window()
        old = self.displaced + before.entries
        matches = match(messages, messages_of(old, self.base.id))
        entries, next_position = [], self.next_position
        for message, index in zip(messages, matches, strict=True):
            if index is None:
                entries.append(entry_of(message, next_position, in_transcript=False))
                next_position += 1
            else:
                entries.append(old[index])
        entries = without_strays(before.entries, entries)  # it may raise, so nothing changes above
        self.next_position = next_position
        staying = {entry[POSITION] for entry in entries}
        self.displaced = tuple(entry for entry in old if entry[POSITION] not in staying)
        window = Remembered.of(entries, before.counts)
        self.cut = self.cut and window.opening() == before.opening()
        if summary != "keep" or _unpinned(window) != _unpinned(before):
            evicted, end = self._settle_summary(summary, before), self.next_position
            self.dialogue = self.dialogue.replaced_by(window, evicted, self.outline, end)
        if self.waiting.deferrals:
            self.waiting = carried_over(before.entries, window.entries, self.waiting)
        self.turn_start = self.next_position
        only_forked = self.only_forked and None not in matches  # still no message to store
        self._set_window(window)
        self.only_forked = only_forked

    def _settle_summary(self, choice: SummaryChoice, window: Remembered) -> Spans:
        """Drop, keep or restore the summary, and return the evicted dialogue that stays.

        The evicted dialogue is dropped or restored along with the summary.
        """
        evicted = self.dialogue.evicted(window, self.outline, self.base.next_position, ROOT)
        if choice == "drop":
            if self.summary is not None or evicted:
                self._dropped = _DroppedSummary(
                    self.summary, self.rewritten, self.dialogue, evicted
                )
            self.summary, self.rewritten = None, True
            return ()
        if choice == "restore" and self._dropped is not None:
            self.summary, self.rewritten, self.dialogue, evicted = self._dropped
        return evicted

    def clear(self) -> None:
        self.erased = ((0, self.next_position - 1),)
        self.outline, self.displaced, self._before_rewind = UNBRANCHED, (), None
        self.summary = self._dropped = self.records = None
        self.dialogue = WHOLE
        self.cleared = self.rewritten = self.reshaped = True
        self._set_window(Remembered.of(()))

    def rewind(self, turns: int) -> tuple[Message, ...]:
        window = self.window()
        starts = window.indexes(QUESTION)[-turns:] if turns else []
        last = range(starts[0], len(window.entries)) if starts else ()
        return self.take_back([index for index in last if window.kinds[index] != PINNED])

    def pop(self) -> tuple[Message, ...]:
        return self.take_back(range(len(self.window().entries))[-1:])

    def take_back(self, indexes: Sequence[int]) -> tuple[Message, ...]:
        """Remove these entries from the window, and as far as is safe from the transcript."""
        if not indexes:
            return ()
        self._before_rewind = self._before_rewind or copy.copy(self)
        window, intact_from = self.window(), self.intact_from()
        gone = tuple(window.entries[index] for index in indexes)
        self.displaced += gone
        # Set even if the transcript is untouched, since a summary in progress must notice the
        # change.
        self.reshaped = True
        self._set_window(window.without(indexes))
        erasable = [e[POSITION] for e in gone if e[IN_TRANSCRIPT] and e[POSITION] >= intact_from]
        if erasable:
            self._erase_from(min(erasable))
        if spared := [e[POSITION] for e in gone if e[IN_TRANSCRIPT] and e[POSITION] < intact_from]:
            self.dialogue = self.dialogue.without(spared)
        # Erase the messages that were only in the window, or a later `replace` could bring them
        # back.
        discarded = {entry[POSITION] for entry in gone if not entry[IN_TRANSCRIPT]}
        self.erased += tuple((position, position) for position in sorted(discarded))
        self.displaced = tuple(e for e in self.displaced if e[POSITION] not in discarded)
        messages = messages_of(gone, self.base.id)
        self._taken_back += tuple(message._id for message in messages if message._id)
        return messages

    def _erase_from(self, position: int) -> None:
        later = [entry for entry in self.kept.entries if entry[POSITION] > position]
        # These stay in the transcript. A pinned system message is one example.
        spared = [entry for entry in later if entry[IN_TRANSCRIPT]]
        self.outline, spans = self.outline.pruned(position, spared, self.next_position)
        # A window-only message can have a late position and yet come early, among those evicted.
        staying = {*(entry[POSITION] for entry in later), *self.dialogue.window_only}
        self.erased += minus(spans, spans_of(sorted(staying)))
        self.displaced = tuple(e for e in self.displaced if not covers(spans, e[POSITION]))
        self._dropped = None
        if self.summary is not None and covers(spans, self.summary[0]):
            self.summary = None

    def move(self, outline: Outline, window: Remembered, cut: bool, intact_from: int) -> None:
        """Switch to another branch. This must be the draft's first edit."""
        refilled, window = window, without_covered(window, self.summary, outline)
        cut = cut or window is not refilled
        staying = {entry[POSITION] for entry in window.entries}
        leaving = [entry for entry in self.kept.entries if entry[POSITION] not in staying]
        self.displaced = tuple(entry for entry in leaving if not entry[IN_TRANSCRIPT])
        # `replace` may have put a question from before the fork later in the window. It leaves the
        # window here, though it is on the new branch too.
        for entry in leaving:
            if (
                entry[IN_TRANSCRIPT]
                and entry[KIND] == QUESTION
                and outline.is_current(entry[POSITION])
            ):
                intact_from = max(intact_from, entry[POSITION] + 1)
        self.outline, self.cut, self._intact_from, self.reshaped = outline, cut, intact_from, True
        self._set_window(window)

    def began_instead_of(self, entry: Entry) -> None:
        """Note a fork before `entry`. Unless another edit follows, the history stays as it was."""
        self.only_forked = True
        self._taken_back += (id_of(self.base.id, entry),)
        if self.waiting.deferrals:
            self.close_calls()

    def began_on_branch(self) -> None:
        """Note a switch of branch, which an interrupted turn undoes unless another edit follows."""
        self._as_switched = self.kept, self.added

    def intact_from(self) -> int:
        """See `Details.intact_from`."""
        if self.kept is self.base.window:
            return self._intact_from
        missing = [e[POSITION] for e in self.displaced if e[IN_TRANSCRIPT] and e[KIND] == QUESTION]
        return max(self._intact_from, max(missing + self.kept.out_of_order(), default=-1) + 1)

    def _set_window(self, window: Remembered) -> None:
        self.kept, self.added, self.only_forked, self._streamed = window, (), False, None
        self.cut = self.cut and window.opening() is not None

    def with_metadata_of(self, other: "Draft") -> "Draft":
        self._metadata, self.metadata_snapshot = other._metadata, other.metadata_snapshot
        return self

    def has_unsaved_messages(self) -> bool:
        entries = self.kept.entries + self.added + self.displaced
        return any(entry[IN_TRANSCRIPT] and entry[TIME] is None for entry in entries)

    def interrupted(self) -> "Draft | None":
        """Return the draft to commit for a turn that did not finish, or None if nothing changed."""
        # Undo a rewind that no new reply followed, so that the old answer is not lost.
        draft = copy.copy(self._before_rewind or self)
        only_moved = draft.only_forked or draft._as_switched == (draft.kept, draft.added)
        draft = (Draft(self.base) if only_moved else draft).with_metadata_of(self)
        entries = draft.kept.entries + draft.added
        new = [index for index, entry in enumerate(entries) if entry[TIME] is None]
        if new and draft.has_unsaved_messages():
            marked = marked_as_interrupted(entries[new[-1]])
            entries = (*entries[: new[-1]], marked, *entries[new[-1] + 1 :])
            draft._set_window(Remembered.of(entries, draft.kept.counts))
        draft.records = self.records
        edited = draft.kept is not draft.base.window or draft.waiting != draft.base.details.waiting
        edited = edited or draft.records is not None
        return draft if edited or draft.metadata_text() != draft.metadata_snapshot else None

    def after(self, change: Change, live: "Draft") -> "Draft":
        """The draft to go on with, once this one has been saved as `change`.

        The body may be holding on to `live.metadata`, so that stays the same dict.
        """
        draft = copy.copy(self) if self.only_forked else Draft(change.state)
        draft.base, draft.turn_start, draft.records = change.state, self.turn_start, None
        draft._taken_back, draft.first_position = self._taken_back, self.first_position
        if draft._before_rewind is not None:
            draft._before_rewind = Draft(change.state)
        draft.with_metadata_of(live)
        if change.metadata_edit is not None:
            _, draft.metadata_snapshot = change.metadata_edit
        return draft


def _unpinned(window: Remembered) -> list[Entry]:
    return [entry for entry in window.entries if entry[KIND] != PINNED]


def _as_asked_again(entry: Entry) -> Entry:
    """Remove the `interrupted` mark from a message that is added again, unless it is an answer.

    On an answer, the mark means that it was cut short, which stays true. On any other message it
    means that no answer came, and now one may.
    """
    if entry[KIND] == ANSWER or metadata.parsed(entry[METADATA]).get(INTERRUPTED) is not True:
        return entry
    return with_metadata(entry, metadata.updated(entry[METADATA], {INTERRUPTED: None}))


def marked_as_interrupted(entry: Entry) -> Entry:
    return with_metadata(entry, metadata.updated(entry[METADATA], {INTERRUPTED: True}))
