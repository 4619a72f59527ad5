"""Between the engine's states and what a store sends and takes: only ever the difference."""

import json
from contextlib import suppress

from actors._history.jsontext import dumps
from actors._history.log.entries import POSITION, TIME
from actors._history.log.outline import Outline
from actors._history.log.remembered import Remembered
from actors._history.log.spans import Spans
from actors._history.log.state import Change, State
from actors._history.log.summary import Summary
from actors._history.transfer.restore import Contents
from actors.stores._protocol import NOTHING, Damaged, Head, Known, Stored, Write


def known(state: State | None) -> Known:
    if state is None:
        return NOTHING
    position, time = -1, 0
    if state.window.entries:
        last = state.window.entries[-1]
        position, time = last[POSITION], last[TIME] or 0
    return Known(state.receipts, state.generation, state.metadata_version, position, time)


def caught_up(id: str, cached: State | None, stored: Stored | None) -> State:
    """The current state, from what the store sent in answer to `known(cached)`."""
    if stored is None:
        assert cached is not None
        return cached
    with suppress(ValueError, LookupError, TypeError):  # not chained: they may hold the text
        return _state(id, cached, stored)
    raise Damaged


def _state(id: str, cached: State | None, stored: Stored) -> State:
    entries = {entry[POSITION]: entry for entry in stored.messages}
    if stored.outline is None:
        assert cached is not None
        outline = cached.outline
        entries = {entry[POSITION]: entry for entry in cached.window.entries} | entries
    else:
        outline = Outline.parse(stored.outline)
    head = stored.head
    window = [entries[p] for low, high in json.loads(head.remembered) for p in range(low, high + 1)]
    return State(
        id,
        Remembered.of(window, cached.window.counts if cached else None),
        outline,
        head.next_position,
        head.intact_from,
        head.cut,
        tuple(json.loads(stored.summary)) if stored.summary else None,
        head.rewrites,
        head.keys,
        stored.metadata.decode() or None,
        stored.deadline,
        stored.expiry,
        head.version,
        stored.metadata_version,
        stored.generation,
        head.receipts,
    )


def first_write(contents: Contents, now: int, expiry: int) -> Write:
    window, entries = _as_json(contents.window.spans), contents.entries
    return Write(
        Head(0, len(entries), window, contents.intact_from, contents.cut, "", "", 0),
        now if contents.updated is None else contents.updated,
        expiry,
        (),
        entries,
        False,
        0,
        contents.outline.text or None,
        (contents.metadata or "").encode(),
        0,
        _packed(contents.summary),
        0,
        False,
    )


def write_of(change: Change, before: State, now: int) -> Write:
    state = change.state
    head = Head(
        state.version,
        state.next_position,
        _as_json(state.window.spans),
        state.intact_from,
        state.cut,
        state.keys,
        state.receipts,
        state.rewrites,
    )
    return Write(
        head,
        None if change.is_quiet else now,
        state.expiry,
        change.erased,
        change.inserted,
        state.generation != before.generation,
        change.cleared_at,
        None if state.outline is before.outline else state.outline.text,
        None if change.metadata_edit is None else (state.metadata or "").encode(),
        state.metadata_version,
        None if state.summary is before.summary else _packed(state.summary),
        change.received,
        change.answers_inbox,
    )


def _packed(summary: Summary | None) -> bytes:
    return dumps(summary).encode() if summary else b""


def _as_json(spans: Spans) -> str:
    if len(spans) == 1:
        [(low, high)] = spans
        return f"[[{low},{high}]]"
    return "[" + ",".join([f"[{low},{high}]" for low, high in spans]) + "]"
