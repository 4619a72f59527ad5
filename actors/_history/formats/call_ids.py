"""The ids that the tool calls of one translated request go by.

Anthropic refuses an id that comes twice in a request, while other providers reuse theirs or give
none. So a translated call keeps its id only if the target accepts it and no other call has it.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Set

from actors._history.parts import ToolCall


class CallIds:
    def __init__(self) -> None:
        self.native: set[str | None] = set()  # of calls that are in the target's form already
        self.given: set[str | None] = set()
        # The rest is for a request that is rendered in pieces: see `steps.py`.
        self.earlier: Set[str | None] = frozenset()  # taken by what comes before these calls
        self.tried: set[str] = set()  # the choices would differ only if one of these were taken
        self.choices: list[str] = []
        self._attempts: Counter[str] = Counter()

    def reserve(self, native: Iterable[str | None]) -> None:
        self.native.update(native)

    def choose(self, call: ToolCall, may_keep: bool) -> str:
        id = call.id if may_keep and call.id is not None else self._made_up(call)
        while self._is_taken(id):
            id = self._made_up(call)
        self.given.add(id)
        self.choices.append(id)
        return id

    def _is_taken(self, id: str) -> bool:
        self.tried.add(id)
        return id in self.given or id in self.native or id in self.earlier

    def _made_up(self, call: ToolCall) -> str:
        """Nine letters and digits, as Mistral requires, and the same for the same history."""
        seed = f"{call.id}:{call.name}"
        self._attempts[seed] += 1
        return hashlib.sha256(f"{seed}:{self._attempts[seed]}".encode()).hexdigest()[:9]


class SameIds(CallIds):
    """Repeats the choices that were made for the same calls before."""

    def __init__(self, choices: Iterable[str]) -> None:
        super().__init__()
        self._choices = iter(choices)

    def choose(self, call: ToolCall, may_keep: bool) -> str:
        return next(self._choices)
