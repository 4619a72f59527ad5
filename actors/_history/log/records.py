"""Records: whatever a conversation stores beside its log, such as keys, posts and replies.

A record is named by its `kind`, `key` and `seq`. A store never reads a record's body, so a new kind
of record needs no change to any store. Kinds and keys are printable ASCII, and are not encrypted.
"""

from collections.abc import Sequence
from typing import NamedTuple

from actors._durations import NEVER

# As a `seq`, this asks for the conversation's next number. Numbers rise in the order in which
# changes are stored, and are never reused. All the records of one change get the same one.
NEXT = -1

TURN_KEY = "turn key"  # the kind of record that says that a turn's key has been used


class Record(NamedTuple):
    kind: str
    key: str = ""
    seq: int = 0
    body: bytes = b""
    due_at: int | None = None  # from this time on, a search for due records finds the record
    # From this time on, the record is not read, and the `copy` command leaves it out.
    expires_at: int | None = None


class Selection(NamedTuple):
    """The records of one kind with that key, or with any, whose `seq` is from `low` to `high`."""

    kind: str
    key: str | None = None
    low: int = 0
    high: int = NEVER

    def has(self, record: Record) -> bool:
        is_named = record.kind == self.kind and self.key in (None, record.key)
        return is_named and self.low <= record.seq <= self.high


class RecordChange(NamedTuple):
    """A store erases first, and then puts. A record that is put replaces one of the same name."""

    put: Sequence[Record] = ()
    erase: Sequence[Selection] = ()
    erase_all_but: Sequence[Selection] | None = None

    def takes_a_number(self) -> bool:
        return any(record.seq == NEXT for record in self.put)

    def then(self, later: "RecordChange") -> "RecordChange":
        """Combine this change and a `later` one, which must have no `erase_all_but`."""
        staying = [r for r in self.put if not any(gone.has(r) for gone in later.erase)]
        return RecordChange([*staying, *later.put], [*self.erase, *later.erase], self.erase_all_but)
