"""Decides whether a list of messages runs forwards or backwards in time.

A query often returns the newest first, and such a list is safe to reverse. Any other disorder could
be a shuffled list or only a clock that was wrong, and sorting would spoil the list in the second
case. So the list is refused, unless `parent_id` says where the message belongs.
"""

from collections.abc import Sequence
from itertools import pairwise

from actors._history.transfer.fields import Item
from actors._history.transfer.places import refuse


def is_newest_first(items: Sequence[Item]) -> bool:
    times = [item.time for item in items if item.time is not None]
    if len(times) < len(items) or not times or times[0] <= times[-1]:
        return False
    if all(item.has_parent for item in items):
        return all(above >= below for above, below in pairwise(times))
    if items[0].message.role == "user" and items[-1].message.role != "user" and len(items) == 2:
        return False  # this is more likely an answer that is dated before its question
    return all(above > below for above, below in pairwise(times))  # a tie could go either way


def check_oldest_first(items: Sequence[Item]) -> None:
    previous: tuple[int, int] | None = None  # an index and its time
    for index, item in enumerate(items):
        if item.time is None or not item.in_transcript:
            continue
        if previous and item.time < previous[1] and not item.has_parent:
            refuse(
                f"messages[{index}].created_at",
                f"is before that of messages[{previous[0]}]; "
                "list the messages oldest first, or give it a parent_id",
            )
        previous = index, item.time
