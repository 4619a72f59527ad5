"""What a `Step` does to a row, for the stores whose rows Python can reach: memory and SQLite.

PostgreSQL does the same in `actors_judge`, since a second round trip would cost too much.
"""

from typing import Protocol

from actors._history.log.state import State
from actors.stores._protocol import Step, W


class Row(Protocol):
    holder: str
    waiting: tuple[str, ...]
    version: int
    metadata_version: int
    generation: int
    receipts: str


def try_swap(step: Step[W], row: Row) -> bool:
    """Move the line and the holder, and return whether the swap was made."""
    if step.leave in row.waiting:
        row.waiting = tuple(ticket for ticket in row.waiting if ticket != step.leave)

    swaps = row.holder == step.expect  # the fence: see `_leases/lease.py`
    if step.join is not None and row.waiting:
        swaps = swaps and row.waiting[0] == step.join
    if step.write is not None:
        version, metadata_version = step.write.versions()
        swaps = swaps and version == row.version + 1
        if metadata_version is not None:
            swaps = swaps and metadata_version == row.metadata_version + 1

    if swaps:
        row.holder = step.become
        if step.join is not None:
            row.waiting = row.waiting[1:]
    elif step.join is not None and step.join not in row.waiting:
        row.waiting += (step.join,)
    return swaps


def is_stale(known: State, row: Row) -> bool:
    return (
        known.receipts != row.receipts
        or known.generation != row.generation
        or known.metadata_version != row.metadata_version
    )


def first_in_the_way(row: Row) -> str:
    return row.holder or (row.waiting[0] if row.waiting else "")


def lease_id_of(ticket: str) -> str:
    return ".".join(ticket.split(".")[:2])


def worker_of(ticket: str) -> str:
    return ticket.partition(".")[0]
