"""Between the engine's states and a database's rows, of which only the difference is sent."""

import json
from contextlib import suppress

from actors._history.log.entries import POSITION
from actors._history.log.outline import Outline
from actors._history.log.remembered import Remembered
from actors._history.log.spans import Spans
from actors._history.log.state import State
from actors.stores._durable.database import Head, Stored
from actors.stores._protocol import Damaged


def caught_up(id: str, cached: State, stored: Stored) -> State:
    """The current state, from what the database sent to a reader that knew `cached`."""
    with suppress(ValueError, LookupError, TypeError):  # not chained: they may hold the text
        return _state(id, cached, stored)
    raise Damaged


def _state(id: str, cached: State, stored: Stored) -> State:
    entries = {entry[POSITION]: entry for entry in stored.messages}
    if stored.outline is None:
        outline = cached.outline
        entries = {entry[POSITION]: entry for entry in cached.window.entries} | entries
    else:
        outline = Outline.parse(stored.outline)
    head = stored.head
    window = [entries[p] for low, high in json.loads(head.remembered) for p in range(low, high + 1)]
    return State(
        id,
        Remembered.of(window, cached.window.counts),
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


def head_of(state: State) -> Head:
    return Head(
        state.version,
        state.next_position,
        _as_json(state.window.spans),
        state.intact_from,
        state.cut,
        state.keys,
        state.receipts,
        state.rewrites,
    )


def _as_json(spans: Spans) -> str:
    if len(spans) == 1:
        [(low, high)] = spans
        return f"[[{low},{high}]]"
    return "[" + ",".join([f"[{low},{high}]" for low, high in spans]) + "]"
