"""Works out which of the messages given to `replace` are ones that the conversation has already."""

import json
from bisect import bisect_left
from collections.abc import Hashable, Sequence

from actors._history.message import Message


def match(new: Sequence[Message], old: Sequence[Message]) -> list[int | None]:
    """For each new message, the index of the old one that it is. No old one is used twice.

    An id settles it. Frameworks rebuild their messages, so one without an id is matched by
    equality. They drop the oldest, so the search runs from the end, and keeps to the old order
    where it can: of two questions "yes", each is paired with the one that precedes its answer.
    """
    by_id = {message._id: index for index, message in enumerate(old) if message._id}
    found: list[int | None] = []
    for message in new:
        index = by_id.pop(message._id, None) if message._id else None
        # Restored conversations choose their own ids, so two of them may use the same.
        found.append(index if index is not None and old[index]._body == message._body else None)

    taken = set(found)
    unused: dict[Hashable, list[int]] = {}
    for index, message in enumerate(old):
        if index not in taken:
            unused.setdefault(_content(message), []).append(index)
    following = len(old)
    for place in reversed(range(len(new))):
        if found[place] is None and (equals := unused.get(_content(new[place]))):
            # The nearest earlier one, or else, at index -1, the newest of all.
            found[place] = equals.pop(bisect_left(equals, following) - 1)
        if (index := found[place]) is not None:
            following = index
    return found


def _content(message: Message) -> Hashable:
    """A key that is equal for equal messages, and leaves out their ids and times."""
    body = message._body if message._format is None else (_canonical(message._body),)
    return message._role, body, message._metadata and _canonical(message._metadata)


def _canonical(text: str) -> str:
    return json.dumps(json.loads(text), sort_keys=True)
