"""What committing a draft comes to: times for its messages, eviction, and the next state."""

from collections.abc import Sequence
from dataclasses import dataclass

from actors._history.log import metadata
from actors._history.log.draft import Draft
from actors._history.log.entries import (
    KIND,
    PINNED,
    POSITION,
    SAID,
    SYSTEM,
    Entry,
    committed,
)
from actors._history.log.remembered import Remembered
from actors._history.log.spans import spans_of
from actors._history.log.state import Change, State, with_key
from actors._history.windows import Window


@dataclass(frozen=True, slots=True)
class Retention:
    """The settings that say what a commit keeps."""

    window: Window  # with a summarizer, twice the user's: the most that may wait for a summary
    keep_transcript: bool
    idle_timeout: int


def change_of(draft: Draft, retention: Retention, key: str | None, now: int, evict: bool) -> Change:
    """The draft itself is left as it was. Without `evict`, the window may outgrow its limit."""
    if draft.only_forked:
        draft = Draft(draft.base).with_metadata_of(draft)
    base, rule = draft.base, retention.window
    intact_from = draft.intact_from()

    leaving: list[Entry] = []
    if _only_adds_dialogue(draft):  # as most do, and then no step depends on the window's size
        systems = _systems_in_force(base.window, rule)
        new = said = [committed(entry, now, systems) for entry in draft.added]
        window = unevicted = base.window.extended(tuple(new))
    else:
        new, unevicted, superseded = _dated(draft, rule, now)
        said, window = [entry for entry in new if entry[SAID]], unevicted.without(superseded)
        leaving = [*draft.displaced, *(unevicted.entries[index] for index in superseded)]

    overflow = rule._overflow(window) if evict else ()
    for index in overflow:
        entry = window.entries[index]
        leaving.append(entry)
        if entry[SAID] and entry[POSITION] >= intact_from:
            intact_from = entry[POSITION] + 1

    inserted, erased = new, draft.erased
    if unwanted := [e[POSITION] for e in leaving if not (retention.keep_transcript and e[SAID])]:
        unwanted.sort()
        erased += spans_of(unwanted)
        if unwanted[-1] >= base.next_position:
            never_stored = set(unwanted)
            inserted = [entry for entry in new if entry[POSITION] not in never_stored]

    text, edit = draft.metadata_text(), None
    if text != draft.metadata_snapshot:
        edit = draft.metadata_snapshot, text
    state = State(
        base.id,
        window.without(overflow),
        draft.outline,
        draft.next_position,
        intact_from,
        draft.cut or bool(overflow),
        draft.summary,
        base.rewrites + draft.rewritten,
        with_key("" if draft.cleared_at else base.keys, key),
        metadata.reapplied(*edit, base.metadata) if edit else base.metadata,
        base.deadline,
        min(base.deadline, now + retention.idle_timeout),
        base.version + 1,
        base.metadata_version + (edit is not None),
        base.generation + (draft.reshaped or draft.outline is not base.outline),
        base.receipts,
    )
    return Change(
        base,
        state,
        now,
        inserted,
        erased,
        draft.cleared_at,
        draft.received,
        len(overflow),
        said,
        unevicted,
        edit,
    )


def _only_adds_dialogue(draft: Draft) -> bool:
    for entry in draft.added:
        if entry[KIND] in (SYSTEM, PINNED):
            return False
    return draft.kept is draft.base.window


def _systems_in_force(window: Remembered, rule: Window) -> str:
    if PINNED not in window.kinds and SYSTEM not in window.kinds:
        return ""
    return _systems_text(window, window.indexes(rule._instructions))


def _dated(draft: Draft, rule: Window, now: int) -> tuple[list[Entry], Remembered, Sequence[int]]:
    """The draft's new entries as they will be stored, its window with those in place, and the
    indexes of the system messages that the draft's own make needless."""
    window = draft.window()
    stored = len(window.entries) - draft.own_count(window)
    superseded = rule._superseded(window, stored)
    instructions = window.indexes(rule._instructions)
    staying = [index for index in instructions if index not in superseded]
    new, entries, systems = [], list(window.entries), ""
    for index, entry in enumerate(entries):
        if index in instructions and (index < stored or index in staying):
            in_force = instructions if index < stored else staying
            systems = _systems_text(window, [other for other in in_force if other <= index])
        if entry[POSITION] >= draft.base.next_position:
            entries[index] = committed(entry, now, systems)
            new.append(entries[index])
    new += [committed(e, now, systems) for e in draft.displaced if _is_new(e, draft)]
    return sorted(new), Remembered.of(entries, window.counts), superseded


def _is_new(entry: Entry, draft: Draft) -> bool:
    return entry[POSITION] >= draft.base.next_position


def _systems_text(window: Remembered, indexes: Sequence[int]) -> str:
    entries = [window.entries[index] for index in indexes]
    return " ".join([str(entry[POSITION]) for entry in entries if entry[SAID]])
