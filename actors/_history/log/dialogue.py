"""The dialogue: all that a window with no limit would remember. A real window holds its end.

The part ahead of the window has been evicted. A summarizer folds that part in, and a supervisor
with a larger window brings some of it back. Usually the dialogue is just the current branch, so a
commit has nothing to note. Only `replace` makes the two differ:

    the branch          0 1 2 3 4 5 . 7 8      `replace` kept 4 and 5, and inserted 6
    the dialogue              6 4 5   7 8      replaced=((0, 6),) kept=((6, 6), (4, 5))
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from actors._history.log.entries import IN_TRANSCRIPT, KIND, PINNED, POSITION
from actors._history.log.outline import Outline
from actors._history.log.remembered import Remembered
from actors._history.log.spans import Spans, covers, minus, spans_of

# The most spans of evicted dialogue that `kept` records, since every commit writes them.
MOST_STRETCHES = 256


class Dialogue(NamedTuple):
    replaced: Spans = ()  # the part of the branch that `kept` stands in for, ascending
    kept: Spans = ()  # the window as `replace` left it
    window_only: tuple[int, ...] = ()  # the positions in `kept` that are not in the transcript

    def replaced_by(
        self, window: Remembered, evicted: Spans, outline: Outline, end: int
    ) -> "Dialogue":
        """The dialogue after a `replace`: `evicted`, then `window`. `end` is the next position."""
        evicted = minus(evicted, sorted(window.spans))[-MOST_STRETCHES:]
        window_only = [
            e[POSITION] for e in window.entries if not e[IN_TRANSCRIPT] and e[KIND] != PINNED
        ]
        window_only += [position for position in self.window_only if covers(evicted, position)]
        kept = evicted + window.spans
        return Dialogue(outline.path_to(outline.leaf(end)), kept, tuple(sorted(window_only)))

    def refilled(self, window: Remembered) -> "Dialogue":
        """The dialogue after `window` was filled from the transcript.

        Whatever `replace` removed stays out of the dialogue, unless it is in that window.
        """
        return Dialogue(minus(minus(self.replaced, sorted(self.kept)), sorted(window.spans)))

    def without(self, positions: Iterable[int]) -> "Dialogue":
        gone = spans_of(sorted(positions))
        replaced = tuple(sorted(self.replaced + minus(gone, self.replaced)))
        return Dialogue(replaced, minus(self.kept, gone), self.window_only)

    def evicted(self, window: Remembered, outline: Outline, end: int, summarised: int) -> Spans:
        """The positions of the dialogue that comes before the window, oldest first.

        Positions up to `summarised` are left out. The spans may include holes and old system
        messages.
        """
        path = minus(outline.path_to(outline.leaf(end)), [(0, summarised)])
        allowed = sorted([*minus(path, spans_of(self.window_only)), *spans_of(self.window_only)])
        kept = minus(self.kept, minus([(0, end)], allowed))
        ahead = _before((*kept, *minus(path, self.replaced)), window.opening())
        return minus(ahead, sorted(window.spans))


def _before(spans: Sequence[tuple[int, int]], position: int | None) -> Spans:
    for index, (low, high) in enumerate(spans):
        if position is not None and low <= position <= high:
            return (*spans[:index], *minus([(low, high)], [(position, high)]))
    return tuple(spans)


WHOLE = Dialogue()
