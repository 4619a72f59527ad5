"""Decides what `copy` does with a conversation that is in both stores. No I/O.

That the two differ does not say which one changed, and overwriting the wrong one loses messages.
So a copy carries a *mark*: a digest of the revision that it was made from. While its own revision
still has that digest, nobody has touched it, and replacing it loses nothing.

The mark is kept among the row's receipts, as if a worker called `copy-DIGEST` had committed it. So
it is written in the same transaction as the copy, and needs no column. It drops out once eight
workers have committed since, and the two then count as having diverged.
"""

import hashlib
from typing import Literal

from actors.stores._durable.admin import Dump, Glance, Revision

Verdict = Literal["missing", "same", "outdated", "ahead", "diverged"]


def marked(dump: Dump) -> Dump:
    return dump._replace(head=dump.head._replace(receipts=_mark(dump.revision())))


def is_untouched_copy(glance: Glance) -> bool:
    return _was_made_from(glance, glance) and not glance.held


def verdict(source: Glance, target: Glance | None) -> Verdict:
    """What the target's conversation is, beside the source's."""
    if target is None:
        return "missing"
    if target.revision == source.revision:
        return "same"
    if _was_made_from(target, source):
        return "ahead"
    is_going_back = _was_made_from(source, target) and not target.held
    return "outdated" if is_untouched_copy(target) or is_going_back else "diverged"


def _was_made_from(copy: Glance, original: Glance) -> bool:
    return _mark(original.revision) in copy.receipts.split()


def _mark(revision: Revision) -> str:
    digest = hashlib.sha256(" ".join(map(str, revision)).encode()).hexdigest()
    return f"copy-{digest[:16]}:{revision.version}"
