"""Which system messages were in force along a branch, where no commit has noted it."""

from typing import NamedTuple

from actors._history.log.entries import BODY, KIND, METADATA, TIME, Entry


class Instructions(NamedTuple):
    """System messages that come together, side by side or at one time, are a *group*. As in a
    commit, a group replaces those before it unless it only repeats them."""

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
        if _content(entry) not in map(_content, group):
            group += (entry,)
        repeats = set(map(_content, group)) <= set(map(_content, before))
        return Instructions(before, group, before if repeats else group, adjoins=True)


def _content(entry: Entry) -> tuple[str, str | None]:
    return entry[BODY], entry[METADATA]
