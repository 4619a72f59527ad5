"""Which message follows which: the tree of a conversation's branches, without their text.

Nearly every message follows the one before it in the log, so the tree is kept as *runs* of
consecutive positions, each hanging from a parent. A conversation that has never branched is one
run that is still growing, and an ordinary turn changes nothing here. After answering the question
at 2 a second time, there are two:

    0 - 1 - 2 - 3          Run(first=0, last=3, parent=ROOT)
             \\
              4 - 5 ...    Run(first=4, last=GROWING, parent=2)

The rules of branches therefore exist once, and a store only has to fetch and erase spans.

A run may have holes, where a message was erased or `replace` made one up. A hole acts as an
invisible message with one child. That is harmless because a branch only ever starts beside a real
message, and so hangs from the same parent as that message does, hole or not. Every run but the
first begins with a real message, so the last run under a message also holds its newest descendant.
"""

import json
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from actors._durations import NEVER
from actors._history.log.entries import ALIAS, IN_TRANSCRIPT, POSITION, Entry
from actors._history.log.spans import Spans

ROOT = -1
GROWING = NEVER


class Run(NamedTuple):
    first: int
    last: int
    parent: int


class Outline:
    """Immutable. Wherever a method takes `end`, that is the log's next unused position."""

    def __init__(self, runs: tuple[Run, ...], head: int, aliases: Mapping[int, str]) -> None:
        self.runs = runs  # in the order of their positions
        self.head = head  # where the current branch ends. GROWING is the end of the last run.
        self.aliases = aliases  # the ids of restored messages that have, or may get, siblings

    @staticmethod
    def parse(text: str) -> "Outline":
        if not text:
            return UNBRANCHED
        runs, head, aliases = json.loads(text)
        return Outline(tuple(map(Run._make, runs)), head, dict(aliases))

    @staticmethod
    def of(entries: Sequence[Entry], parents: Sequence[int], head: int) -> "Outline":
        """Build the outline of a whole log that has no holes, given each position's parent."""
        runs: list[Run] = []
        for position, parent in enumerate(parents):
            if not entries[position][IN_TRANSCRIPT]:
                continue
            if runs and runs[-1].last == parent == position - 1:
                runs[-1] = runs[-1]._replace(last=position)
            else:
                runs.append(Run(position, position, parent))
        if not runs or (runs == [Run(0, head, ROOT)]):
            return UNBRANCHED
        # Grown, because the next message will be a sibling of any children that the head has.
        forks = Outline(tuple(runs), head, {}).grown(len(entries)).forks
        aliases = {p: id for p in forks if p < len(entries) and (id := entries[p][ALIAS])}
        return Outline(tuple(runs), head, aliases)

    @cached_property
    def text(self) -> str:
        if self is UNBRANCHED:
            return ""
        return json.dumps([self.runs, self.head, [*self.aliases.items()]], separators=(",", ":"))

    @cached_property
    def current_path(self) -> Spans:
        return self.path_to(self.head)

    def path_to(self, position: int) -> Spans:
        """The positions from the root down to `position`. Empty if that has been erased."""
        path = []
        while run := self.run_at(position):
            path.append((run.first, position))
            position = run.parent
        return tuple(reversed(path))

    def is_current(self, position: int) -> bool:
        index = bisect_right(self.current_path, (position, GROWING)) - 1
        return index >= 0 and position <= self.current_path[index][1]

    def leaf(self, end: int) -> int:
        """The last position of the current branch."""
        return min(self.head, end - 1)

    def parent(self, position: int) -> int:
        run = self.run_at(position)
        return run.parent if run and run.first == position else position - 1

    @cached_property
    def forks(self) -> Mapping[int, Sequence[int]]:
        """Maps each position with siblings to the whole group, itself included, oldest first."""
        children: dict[int, list[int]] = {}
        for run in self.runs:
            if run.parent not in children:
                above = self.run_at(run.parent)
                children[run.parent] = [run.parent + 1] if above and run.parent < above.last else []
            children[run.parent].append(run.first)
        return {child: group for group in children.values() if len(group) > 1 for child in group}

    def newest_leaf(self, position: int, end: int) -> int:
        """The latest message that descends from this one, or else the message itself."""
        return min(self._descendants(position)[-1].last, end - 1)

    def moved_to(self, head: int, end: int) -> "Outline":
        """Return an outline whose current branch ends at `head`."""
        return Outline(self._closed(end), head, self.aliases)

    def forked_before(self, entry: Entry, end: int) -> "Outline":
        """Return an outline in which the next message will be a sibling of `entry`."""
        alias = entry[ALIAS]
        aliases = {**self.aliases, entry[POSITION]: alias} if alias else self.aliases
        return Outline(self._closed(end), self.parent(entry[POSITION]), aliases)

    def grown(self, position: int) -> "Outline":
        """Return an outline with a new run after the current branch, which must be closed."""
        return Outline((*self.runs, Run(position, GROWING, self.head)), GROWING, self.aliases)

    def pruned(self, position: int, spared: Sequence[Entry], end: int) -> tuple["Outline", Spans]:
        """Return an outline without this message and its descendants, and the spans they took up.

        The `spared` descendants stay, one after another, at the end of the current branch.
        """
        gone = self._descendants(position)
        spans = tuple((run.first, min(run.last, end - 1)) for run in gone)
        begins_a_branch = len(self.runs) > 1 and position == self.runs[-1].first
        if gone[0].last == GROWING and not begins_a_branch:
            return self, spans  # the outline stays the same, and the run only gains holes

        firsts, runs = {run.first for run in gone}, []
        for run in self._closed(end):
            if run.first < position <= run.last:
                runs.append(run._replace(last=position - 1))
            elif run.first not in firsts:
                runs.append(run)
        head, aliases = self.parent(position), dict(self.aliases)
        for entry in sorted(spared):
            runs.append(Run(entry[POSITION], entry[POSITION], head))
            head = entry[POSITION]
            if alias := entry[ALIAS]:
                aliases[head] = alias
        left = Outline(tuple(sorted(runs)), head, {})
        left.aliases = {p: alias for p, alias in aliases.items() if left.run_at(p)}
        return left, spans

    def _descendants(self, position: int) -> list[Run]:
        """The rest of this position's run, and every run that hangs from those."""
        own = self.run_at(position)
        assert own is not None
        found, firsts = [own._replace(first=position)], {own.first}
        for run in self.runs:  # a parent is always earlier, so one pass finds them all
            above = self.run_at(run.parent)
            if above and above.first in firsts and run.parent >= position:
                found.append(run)
                firsts.add(run.first)
        return found

    def run_at(self, position: int) -> Run | None:
        index = bisect_right(self.runs, position, key=_first) - 1
        return self.runs[index] if index >= 0 and position <= self.runs[index].last else None

    def _closed(self, end: int) -> tuple[Run, ...]:
        if self.head != GROWING:
            return self.runs
        return (*self.runs[:-1], self.runs[-1]._replace(last=end - 1))


_first = attrgetter("first")

UNBRANCHED = Outline((Run(0, GROWING, ROOT),), GROWING, {})
