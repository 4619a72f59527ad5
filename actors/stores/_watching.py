"""How a store tells a worker of the changes to the conversations of the owners that it watches.

A *watcher* is one worker's registration, with a set of owners. Whatever changes a conversation also
*announces* that to each watcher of its owner, in the same transaction, so a writer that dies loses
nothing and an owner with no watcher costs no write. These are announced:

- a creation, a commit, a write of metadata, a removal, and a handover, to both owners;
- the start and the end of a turn, as the holder shows them;
- an edit of records that is activity, or says that it is news;
- a worker's death, for the conversations that it held and that have a record that expires, as a
  running reply does. No index finds the rest, and one on the holder would slow every turn.

An announcement stays until a later poll says that it has been seen, so a lost answer loses nothing
either. A watcher lasts for as long as its last poll said, whatever becomes of its worker's leases.
After that a purge removes it, with all that it has.
"""

from collections.abc import Sequence
from typing import NamedTuple

ANNOUNCEMENTS_A_POLL = 2000
# Erasure announces each conversation as it goes. A `delete_all` of more than this many would take
# too long that way, so it also announces at once that any may have changed.
QUICKLY_ERASED = 1000


class WatchPoll(NamedTuple):
    """One poll of a watcher. The store keeps the `number` of the last poll that wrote. So a poll
    that arrives late does nothing, and a lost write or a removed watcher is detected."""

    watcher: str  # the worker's id, a dot, and a serial
    number: int
    confirmed: int  # the last poll that is known to have written; with 0, the watcher may be new
    # How long the watcher is to last; 0 removes it, and None writes nothing and ignores `add` and
    # `drop`.
    lasts: int | None
    add: Sequence[bytes] = ()
    drop: Sequence[bytes] = ()
    seen: Sequence[str] = ()  # the ids of announcements
    wants_writers: bool = False
    now: int = 0


class Announcement(NamedTuple):
    id: str
    owner: bytes
    conversation_id: str | None  # None for any of the owner's


class Polled(NamedTuple):
    is_known: bool  # if False, the poll did nothing, and changes may have gone unannounced
    announcements: Sequence[Announcement] = ()  # in any order
    # The transactions under way that may have looked for watchers already. Only PostgreSQL has any.
    writers: Sequence[str] = ()
    needs_purge: bool = False  # a purge would announce an expiry, an erasure or a worker's death
