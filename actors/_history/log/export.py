"""A conversation as one JSON-ready dict. docs/moving-data.md describes the form."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from actors._durations import as_datetime
from actors._history.formats import OPAQUE
from actors._history.log import metadata
from actors._history.log.entries import POSITION, SAID, TIME, Entry, messages_of
from actors._history.log.outline import Outline
from actors._history.log.state import State
from actors._history.message import Message

VERSION = 1


def exported(
    state: State, said: Sequence[Entry], name: str | None, created: int, updated: int
) -> dict[str, Any]:
    entries = sorted([*said, *(entry for entry in state.window.entries if not entry[SAID])])
    messages = messages_of(entries, state.id)
    ids = {entry[POSITION]: message.id for entry, message in zip(entries, messages, strict=True)}
    real = sorted(entry[POSITION] for entry in said)

    def id_at_or_above(position: int) -> str | None:
        found = _nearest_real(state.outline, real, position)
        return None if found is None else ids[found]

    items = []
    for entry, message in zip(entries, messages, strict=True):
        item: dict[str, Any] = {"id": message.id}
        if entry[SAID]:
            item["parent_id"] = id_at_or_above(state.outline.parent(entry[POSITION]))
        else:
            item["in_transcript"] = False
        items.append(item | {"created_at": _iso(entry[TIME] or 0)} | _content(message))
    return {
        "version": VERSION,
        "name": name,
        "metadata": metadata.parsed(state.metadata),
        "created_at": _iso(created),
        "updated_at": _iso(updated),
        "messages": items,
        "current": id_at_or_above(state.outline.leaf(state.next_position)),
        "remembered": [ids[entry[POSITION]] for entry in state.window.entries],
        "evicted": state.cut,
    }


def _content(message: Message) -> dict[str, Any]:
    content = {"message": message.to_dict(), "metadata": message.metadata}
    return content | {"role": message.role} if message._format is OPAQUE else content


def _nearest_real(outline: Outline, real: Sequence[int], position: int) -> int | None:
    """This position, or if it is a hole the nearest ancestor that is not."""
    while run := outline.run_at(position):
        index = bisect_right(real, position) - 1
        if index >= 0 and real[index] >= run.first:
            return real[index]
        position = run.parent
    return None


def _iso(time: int) -> str:
    return as_datetime(time).isoformat()
