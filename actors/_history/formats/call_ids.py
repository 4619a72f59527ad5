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
        self.native: set[str | None] = set()  # the ids of calls that need no translation
        self.given: set[str | None] = set()
        # `earlier`, `tried` and `choices` are for a request that is rendered in pieces. See
        # `steps.py`.
        self.earlier: Set[str | None] = frozenset()  # ids that earlier pieces have taken
        # Every id that was considered. A change to `earlier` matters only if it affects one of
        # these.
        self.tried: set[str] = set()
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
        """Derive an id of nine letters and digits, as Mistral requires.

        The id is a hash, so the same history always gets the same ids.
        """
        seed = f"{call.id}:{call.name}"
        self._attempts[seed] += 1
        return hashlib.sha256(f"{seed}:{self._attempts[seed]}".encode()).hexdigest()[:9]


class SameIds(CallIds):
    """Replays the ids that were chosen when the same calls were rendered before."""

    def __init__(self, choices: Iterable[str]) -> None:
        super().__init__()
        self._choices = iter(choices)

    def choose(self, call: ToolCall, may_keep: bool) -> str:
        return next(self._choices)
