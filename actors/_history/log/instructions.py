"""Works out the system messages in force along a branch, where no commit has recorded them."""

from operator import itemgetter
from typing import NamedTuple

from actors._history.log.entries import BODY, KIND, METADATA, TIME, Entry

# Each message records the system messages in force, so their number multiplies the size of the log.
MOST_IN_FORCE = 1000


class Instructions(NamedTuple):
    """The system messages in force at one point of a branch.

    System messages that are adjacent, or have the same time, are a *group*. As in a commit, a group
    replaces the system messages before it, unless it only repeats them.
    """

    before: tuple[Entry, ...] = ()
    group: tuple[Entry, ...] = ()
    in_force: tuple[Entry, ...] = ()
    adjoins: bool = False  # whether the last message was of the group

    def after(self, entry: Entry, kinds: str) -> "Instructions":
        if entry[KIND] not in kinds:
            return self._replace(adjoins=False) if self.adjoins else self
        before, group = self.before, self.group
        if not (self.adjoins or (group and group[-1][TIME] == entry[TIME])):
            before, group = self.in_force, ()
        only_repeats = not group or self.in_force is before
        if _content(entry) not in map(_content, group):
            group += (entry,)
        only_repeats = only_repeats and _content(entry) in map(_content, before)
        return Instructions(before, group, before if only_repeats else group, adjoins=True)


_content = itemgetter(BODY, METADATA)
