"""The `watch` blocks on this worker that watch one owner, and whether they can miss a change.

They are that owner's *audience*. There is no I/O here.

An audience is *covered* once every later change will be announced to this worker. That takes two
steps. The store adds the owner to the worker's watcher. Then the transactions that were under way
at that moment end, since they may have looked for watchers too early.

A block is entered once its audience is covered. A block that is open while its audience is not
covered has a *gap*. When the gap closes, the block is told that anything may have changed.
"""

from collections.abc import Collection

from actors._errors import ActorsError
from actors._features.watch.changes import Changes
from actors._runtime import Waiter, wake

_PATIENCE_SECONDS = 2  # how long to wait for those transactions before entering with a gap


class Audience:
    __slots__ = ("_added_at", "_writers", "entering", "inside", "is_covered")

    def __init__(self) -> None:
        self.entering: dict[Changes, Waiter] = {}
        self.inside: set[Changes] = set()
        self.start_over()

    def start_over(self) -> None:
        self.is_covered = False
        self._added_at: float | None = None
        self._writers: set[str] | None = None

    def was_added(self, now: float) -> None:
        self._added_at = now

    def awaits_writers(self) -> bool:
        return self._added_at is not None and not self.is_covered

    def note_writers(self, under_way: Collection[str], now: float) -> None:
        """Note the transactions that are under way, as listed after the owner was added."""
        assert self._added_at is not None
        self._writers = set(under_way) if self._writers is None else self._writers & {*under_way}
        self.is_covered = not self._writers
        if self.is_covered:
            for changes in self.inside:
                changes.put([None])
        if self.is_covered or now - self._added_at >= _PATIENCE_SECONDS:
            self.inside.update(self.entering)
            self.answer_those_entering(None)

    def answer_those_entering(self, refusal: ActorsError | None) -> None:
        for waiter in self.entering.values():
            wake(waiter, refusal)
        self.entering.clear()
