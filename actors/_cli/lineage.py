"""Decides what `copy` does with a conversation that is in both stores. No I/O.

That the two differ does not say which one changed, and overwriting the wrong one loses messages.
So a copy carries a *mark*: a digest of the revision that it was made from. While its own revision
still has that digest, nobody has touched it, and replacing it loses nothing.

The mark is kept among the row's receipts, as if a worker called `copy-DIGEST-SOURCE` had committed
it. So it is written in the same transaction as the copy, and needs no column. It drops out once
eight workers have committed since, and the two then count as having diverged.
"""

import hashlib
from typing import Literal

from actors.stores._durable.admin import Glance, Revision
from actors.stores._durable.dumps import Dump

Verdict = Literal["missing", "same", "outdated", "ahead", "diverged"]


def marked(dump: Dump, source_id: str) -> Dump:
    write, head = dump.write, dump.write.head
    counts = head.version, dump.generation, write.metadata_version
    revision = Revision(*counts, write.updated or 0, write.expiry, dump.numbered)
    head = head._replace(receipts=f"{_mark(revision)}{source_id}:{head.version}")
    return dump._replace(write=write._replace(head=head))


def is_untouched_copy(glance: Glance, source_id: str = "") -> bool:
    """Whether this is an unchanged copy from the store `source_id`, or from any store if ""."""
    return _was_made_from(glance, glance, source_id) and not glance.held


def verdict(source: Glance, target: Glance | None) -> Verdict:
    """Compare the target's version of a conversation with the source's."""
    if target is None:
        return "missing"
    if target.revision == source.revision:
        return "same"
    if _was_made_from(target, source):
        return "ahead"
    is_going_back = _was_made_from(source, target) and not target.held
    return "outdated" if is_untouched_copy(target) or is_going_back else "diverged"


def _was_made_from(copy: Glance, original: Glance, source_id: str = "") -> bool:
    return _mark(original.revision) + source_id in copy.receipts


def _mark(revision: Revision) -> str:
    digest = hashlib.sha256(" ".join(map(str, revision)).encode()).hexdigest()
    return f"copy-{digest[:16]}-"
