"""Turns a draft into a `Change`: dates its messages, evicts, and builds the next state."""

from collections.abc import Sequence
from dataclasses import dataclass

from actors._errors import InvalidMessage
from actors._history.calls.deferrals import as_committed
from actors._history.log import metadata
from actors._history.log.draft import Draft
from actors._history.log.entries import (
    IN_TRANSCRIPT,
    KIND,
    PINNED,
    POSITION,
    SYSTEM,
    Entry,
    committed,
)
from actors._history.log.instructions import MOST_IN_FORCE
from actors._history.log.records import TURN_KEY, Record, RecordChange, Selection
from actors._history.log.remembered import Remembered
from actors._history.log.spans import Spans, covers, minus, spans_of
from actors._history.log.state import Change, Details, State
from actors._history.log.usage import UNUSED
from actors._history.windows import Window


@dataclass(frozen=True, slots=True)
class Retention:
    """The settings that say what a commit keeps."""

    # With a summarizer, this is twice the user's window, which limits how much can wait for a
    # summary.
    window: Window
    keep_transcript: bool  # the default for a conversation that has no setting of its own yet
    # True if `keep_transcript=True` was passed, which turns a conversation's transcript on.
    insists_on_transcript: bool = False
    idle_timeout: int | None = None  # None leaves each conversation its own
    awaits_summary: bool = False  # evicted messages must stay stored until they are summarised

    def has_transcript(self, details: Details) -> bool:
        if details.has_transcript is None:
            return self.keep_transcript
        return details.has_transcript or self.insists_on_transcript


def change_of(
    draft: Draft,
    retention: Retention,
    key: str | None,
    now: int,
    evict: bool,
    spared: Sequence[Selection] = (),
) -> Change:
    """Work out the change that commits `draft`, without modifying the draft.

    Without `evict`, the window may outgrow its limit. If the draft has been cleared, only the
    `spared` records stay.
    """
    own_records = draft.records
    if draft.only_forked:
        draft = Draft(draft.base).with_metadata_of(draft)
    base, rule = draft.base, retention.window
    has_transcript = retention.has_transcript(base.details)

    leaving: Sequence[Entry] = ()
    # Most drafts only add dialogue, and this path does not loop over the window.
    if _only_adds_dialogue(draft):
        systems = _systems_in_force(base.window, rule)
        new = added = [committed(entry, now, systems) for entry in draft.added]
        window = unevicted = base.window.extended(tuple(new))
    else:
        new, unevicted, superseded = _dated(draft, rule, now)
        added, window = (
            [entry for entry in new if entry[IN_TRANSCRIPT]],
            unevicted.without(superseded),
        )
        leaving = [*draft.displaced, *(unevicted.entries[index] for index in superseded)]
    unwanted = [e[POSITION] for e in leaving if not (has_transcript and e[IN_TRANSCRIPT])]

    intact_from, overflow = draft.intact_from(), rule._overflow(window) if evict else ()
    waiting = draft.waiting
    if waiting.deferrals or waiting.is_awaiting:
        waiting = as_committed(window.entries, waiting, draft.outline, draft.erased)
        overflow = waiting.evictable(window, overflow)
    # Whether an evicted message may be needed again. See `dialogue.py`.
    may_return = has_transcript or retention.awaits_summary
    for index in overflow:
        entry = window.entries[index]
        is_dialogue = entry[IN_TRANSCRIPT] or entry[POSITION] in draft.dialogue.window_only
        if not (may_return and is_dialogue):
            unwanted.append(entry[POSITION])
        if entry[IN_TRANSCRIPT] and entry[POSITION] >= intact_from:
            intact_from = entry[POSITION] + 1
    window = window.without(overflow)

    inserted, erased = new, draft.erased
    forgotten = () if draft.dialogue is base.details.dialogue else _forgotten(draft, has_transcript)
    if unwanted or forgotten:
        unwanted.sort()
        erased += spans_of(unwanted) + forgotten
        if unwanted and unwanted[-1] >= base.next_position:
            never_stored = set(unwanted)
            inserted = [entry for entry in new if entry[POSITION] not in never_stored]

    # An overwritten entry is erased and inserted again, unless this commit erases it anyway.
    if draft.overwritten:
        inserted = [*(e for e in draft.overwritten if not covers(erased, e[POSITION])), *inserted]
        erased += spans_of(entry[POSITION] for entry in draft.overwritten)

    text, edit = draft.metadata_text(), None
    if text != draft.metadata_snapshot:
        edit = draft.metadata_snapshot, text
    noted = base.details if base.details.rule == rule._name else base.details_under(rule._name)
    usage = UNUSED.plus(added) if draft.cleared else noted.usage.plus(added, but=draft.added_again)
    details = Details(
        intact_from,
        draft.cut or bool(overflow),
        noted.rewrites + draft.rewritten,
        has_transcript,
        draft.dialogue,
        noted.rule,
        noted.openings,
        waiting,
        usage,
        noted.has_files,
    )
    idle_timeout = retention.idle_timeout or base.idle_timeout
    # Another worker's cache can catch up only by appending. Any other change raises the generation,
    # so that the worker reads the conversation again.
    is_reshaped = draft.reshaped or base.is_widened or draft.outline is not base.outline
    state = State(
        base.id,
        window,
        draft.outline,
        draft.next_position,
        details,
        draft.summary,
        metadata.reapplied(*edit, base.metadata) if edit else base.metadata,
        base.deadline,
        idle_timeout,
        min(base.deadline, now + idle_timeout),
        base.version + 1,
        base.metadata_version + (edit is not None),
        base.generation + (is_reshaped or (has_transcript and bool(forgotten))),
        base.receipts,
    )
    records = None
    if key or draft.taken or draft.cleared:
        put = [Record(TURN_KEY, key)] if key else []
        records = RecordChange(put, draft.taken, spared if draft.cleared else None)
    if own_records is not None:
        records = own_records if records is None else records.then(own_records)
    return Change(base, state, now, inserted, erased, records, added, unevicted, edit)


def _forgotten(draft: Draft, has_transcript: bool) -> Spans:
    """The evicted positions that were stored in case they were needed again, and now cannot be."""
    base = draft.base
    if has_transcript or not draft.rewritten:
        dropped = set(base.details.dialogue.window_only) - set(draft.dialogue.window_only)
        candidates = spans_of(sorted(dropped))
    else:
        candidates = base.evicted()
    return minus(minus(candidates, sorted(base.window.spans)), sorted(draft.window().spans))


def _only_adds_dialogue(draft: Draft) -> bool:
    for entry in draft.added:
        if entry[KIND] in (SYSTEM, PINNED):
            return False
    return draft.kept is draft.base.window and not draft.displaced


def _systems_in_force(window: Remembered, rule: Window) -> str:
    if PINNED not in window.kinds and SYSTEM not in window.kinds:
        return ""
    return _systems_text(window, window.indexes(rule._instructions))


def _dated(draft: Draft, rule: Window, now: int) -> tuple[list[Entry], Remembered, Sequence[int]]:
    """Give the draft's new entries their time and their system messages in force.

    Returns those entries as they will be stored, the draft's window with them in place, and the
    indexes of the system messages that the draft's own system messages supersede.
    """
    window, first_new = draft.window(), draft.base.next_position
    stored = len(window.entries) - draft.own_count(window)
    superseded = rule._superseded(window, stored)
    instructions = set(window.indexes(rule._instructions))
    staying = instructions.difference(superseded)
    if len(staying) > MOST_IN_FORCE and max(staying) >= stored:
        raise InvalidMessage(f"over {MOST_IN_FORCE:,} system messages would be in force at once")
    new, entries, systems = [], list(window.entries), ""
    in_force: list[int] = []
    for index, entry in enumerate(entries):
        if index in instructions and (index < stored or index in staying):
            # The draft's first system message takes over here from the stored ones that it
            # supersedes.
            if in_force and in_force[-1] < stored <= index:
                in_force = [earlier for earlier in in_force if earlier in staying]
                systems = _systems_text(window, in_force)
            in_force.append(index)
            if entry[IN_TRANSCRIPT]:
                systems = f"{systems} {entry[POSITION]}".lstrip()
        if entry[POSITION] >= first_new:
            entries[index] = committed(entry, now, systems)
            new.append(entries[index])
    new += [committed(e, now, systems) for e in draft.displaced if e[POSITION] >= first_new]
    return sorted(new), Remembered.of(entries, window.counts), superseded


def _systems_text(window: Remembered, indexes: Sequence[int]) -> str:
    entries = [window.entries[index] for index in indexes]
    return " ".join([str(entry[POSITION]) for entry in entries if entry[IN_TRANSCRIPT]])
