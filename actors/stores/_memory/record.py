"""One conversation in memory, and the smaller form that it takes while no actor is using it."""

from array import array
from dataclasses import dataclass
from typing import Any

from actors.stores._protocol import Entry, Lease, State

Packed = tuple[Any, ...]


@dataclass(slots=True)
class Record:
    owner: str
    created: int
    updated: int
    recency: int
    state: State
    archive: list[Entry] | None = None
    holder: Lease | None = None
    line: tuple[Lease, ...] = ()  # other supervisors that want it


def pack(record: Record) -> Packed:
    """Every number goes into one string of bytes. The messages stay, with their token counts."""
    state = record.state
    numbers = [record.created, record.updated, record.recency]
    numbers += state.next_position, state.deadline, state.expires, state.version
    for position, time, origin in state.stamps:
        numbers += position, time, -1 if origin is None else origin
    packed = array("q", numbers).tobytes()
    return packed, record.owner, record.archive, state.metadata, state.keys, *state.messages


def unpack(stored: Record | Packed) -> Record:
    if isinstance(stored, Record):
        return stored
    packed, owner, archive, metadata, keys = stored[:5]
    created, updated, recency, next_position, deadline, expires, version, *rest = array("q", packed)
    origins = [None if origin < 0 else origin for origin in rest[2::3]]
    stamps = tuple(zip(rest[::3], rest[1::3], origins, strict=True))
    state = State(stored[5:], stamps, next_position, metadata, keys, deadline, expires, version)
    return Record(owner, created, updated, recency, state, archive)
