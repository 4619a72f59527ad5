"""The states of conversations whose actors have retired, since people pause between turns.

A cached state is never trusted. It only lets the store send less.
"""

from collections import OrderedDict
from collections.abc import Iterable

from actors._durations import NEVER, SECOND
from actors._engine.timing.clock import Clock
from actors._engine.timing.deadlines import Deadlines
from actors._history.log.entries import BODY, METADATA
from actors._history.log.state import State

MOST_BYTES = 128 * 2**20
# Another worker may delete a conversation, and its text should not stay here for long.
_LONGEST = 600 * SECOND
_EARLY = 30 * SECOND  # a state may be dropped this early, so that one pass drops many
_BYTES_A_STATE, _BYTES_AN_ENTRY, _BYTES_A_RUN = 1000, 250, 300


class StateCache:
    alarm_at = NEVER

    def __init__(self, deadlines: Deadlines, clock: Clock) -> None:
        self._deadlines, self._clock = deadlines, clock
        # By id, oldest first: the state, its owner, its size, and when to drop it.
        self._states: OrderedDict[str, tuple[State, str, int, int]] = OrderedDict()
        self._bytes = 0

    def get(self, owner: str, id: str) -> State | None:
        state, cached_for, _, _ = self._states.get(id, (None, None, 0, 0))
        return state if cached_for == owner else None

    def take(self, owner: str, id: str) -> State | None:
        if state := self.get(owner, id):
            self.drop([id])
        return state

    def put(self, owner: str, state: State) -> None:
        self.drop([state.id])
        size, time_left = _size_of(state), min(_LONGEST, state.expiry - self._clock._wall())
        if size <= MOST_BYTES // 4 and time_left > _EARLY:
            until = self._clock._monotonic() + time_left
            self._states[state.id] = state, owner, size, until
            self._bytes += size
            while self._bytes > MOST_BYTES:
                self.drop([next(iter(self._states))])
            self._deadlines.set_alarm(self, until)

    def drop(self, ids: Iterable[str]) -> None:
        for id in ids:
            if id in self._states:
                _, _, size, _ = self._states.pop(id)
                self._bytes -= size

    def on_alarm(self) -> None:
        soon = self._clock._monotonic() + _EARLY
        self.drop([id for id, (*_, until) in self._states.items() if until <= soon])
        if self._states:
            self._deadlines.set_alarm(self, min(until for *_, until in self._states.values()))


def _size_of(state: State) -> int:
    size = (
        _BYTES_A_STATE
        + _BYTES_A_RUN * len(state.outline.runs)
        + (state.metadata or "").__sizeof__()
    )
    for entry in state.window.entries:
        size += _BYTES_AN_ENTRY + entry[BODY].__sizeof__() + len(entry[METADATA] or "")
    return size
