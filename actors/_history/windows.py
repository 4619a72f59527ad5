"""Windows decide what a conversation goes on remembering after each commit."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, pairwise
from typing import ClassVar

from actors._history.log.entries import PINNED, QUESTION, SYSTEM
from actors._history.log.remembered import Remembered
from actors._history.tokens import CountTokens, check_count, check_counter


class Window(ABC):
    """A rule for what to evict. Methods that select messages return ascending indexes."""

    _instructions: ClassVar[str]  # the kinds of message that never overflow

    @cached_property
    def _name(self) -> str:
        """A name for the rule, which is the same for equal rules in any process."""
        return repr(self) + getattr(getattr(self, "count_tokens", None), "__qualname__", "")

    @abstractmethod
    def _superseded(self, history: Remembered, stored: int) -> list[int]:
        """The system messages to drop, given that those from index `stored` on are new."""

    @abstractmethod
    def _overflow(self, history: Remembered) -> Sequence[int]:
        """The messages that must go for the rest to fit."""

    def _doubled(self) -> "Window":
        """A window of twice the size, which limits what is kept while a summary is awaited."""
        return self


@dataclass(frozen=True)
class MessageWindow(Window):
    """Keeps the newest messages, by the rule of Spring AI 1.1.8's `MessageWindowChatMemory`.

    System messages count but are never evicted; a new one replaces those stored. This window
    can cut a turn in two, so prefer `TurnWindow`. Raises `ValueError` for a limit below 1.
    """

    _instructions = SYSTEM + PINNED

    max_messages: int = 20

    def __post_init__(self) -> None:
        check_count("max_messages", self.max_messages)

    def _superseded(self, history: Remembered, stored: int) -> list[int]:
        systems = history.indexes(self._instructions)
        before = [index for index in systems if index < stored]
        added = history.contents(systems[len(before) :])
        return [] if set(added) <= set(history.contents(before)) else before

    def _overflow(self, history: Remembered) -> Sequence[int]:
        excess = len(history.kinds) - self.max_messages
        if excess <= 0:
            return ()
        oldest = history.kinds[:excess]
        if SYSTEM not in oldest and PINNED not in oldest:
            return range(excess)
        dialogue = (i for i, kind in enumerate(history.kinds) if kind not in self._instructions)
        return list(islice(dialogue, excess))

    def _doubled(self) -> Window:
        return MessageWindow(2 * self.max_messages)


class _WholeTurns(Window):
    """Evicts the oldest turns whole, never the newest, and pins plain-text system messages."""

    _instructions = PINNED

    def _superseded(self, history: Remembered, stored: int) -> list[int]:
        pinned = history.indexes(PINNED)
        before = [index for index in pinned if index < stored]
        added = pinned[len(before) :]
        messages = dict(zip(added, history.contents(added), strict=True))
        if set(messages.values()) <= set(history.contents(before)):
            return added
        first = {messages[index]: index for index in reversed(added)}
        return before + [index for index in added if first[messages[index]] != index]

    def _overflow(self, history: Remembered) -> Sequence[int]:
        return [index for index in range(self._cut(history)) if history.kinds[index] != PINNED]

    def _cut(self, history: Remembered) -> int:
        """The index of the first message of dialogue that is kept."""
        return 0


@dataclass(frozen=True)
class Unbounded(_WholeTurns):
    """The window that never evicts, which `window=None` selects."""


@dataclass(frozen=True)
class TurnWindow(_WholeTurns):
    """Keeps the newest `max_turns` turns, each running from one user message to the next.

    On overflow it evicts down to `keep` times the limit, so a lower `keep` moves the start of
    the prompt less often. Raises `ValueError` unless `max_turns >= 1` and `0 < keep <= 1`.
    """

    max_turns: int
    keep: float = 1.0

    def __post_init__(self) -> None:
        check_count("max_turns", self.max_turns)
        _check_keep(self.keep)

    def _cut(self, history: Remembered) -> int:
        turns = history.kinds.count(QUESTION)
        if turns <= self.max_turns:
            return 0
        cut = -1
        for _ in range(turns - max(1, _share(self.max_turns, self.keep)) + 1):
            cut = history.kinds.index(QUESTION, cut + 1)
        return cut

    def _doubled(self) -> Window:
        return TurnWindow(2 * self.max_turns)


@dataclass(frozen=True)
class TokenWindow(_WholeTurns):
    """Keeps the newest whole turns that fit `max_tokens`, and always the very newest turn.

    On overflow it evicts down to `keep` times the limit, so a lower `keep` moves the start of the
    prompt less often. Raises `ValueError` unless `max_tokens >= 1`, `0 < keep <= 1` and
    `count_tokens` is callable.
    """

    max_tokens: int
    count_tokens: CountTokens = field(repr=False)
    keep: float = 1.0

    def __post_init__(self) -> None:
        check_count("max_tokens", self.max_tokens)
        check_counter(self.count_tokens)
        _check_keep(self.keep)

    def _cut(self, history: Remembered) -> int:
        counts, kinds = history.token_counts(), history.kinds
        costs = [counts.cost(m, self.count_tokens) for m in history.contents(range(len(kinds)))]
        total, cut = sum(costs), 0
        if total > self.max_tokens:
            for start, cut in pairwise([0, *history.indexes(QUESTION)]):
                total -= sum(costs[i] for i in range(start, cut) if kinds[i] != PINNED)
                if total <= _share(self.max_tokens, self.keep):
                    break
        return cut

    def _doubled(self) -> Window:
        return replace(self, max_tokens=2 * self.max_tokens, keep=1.0)


def _share(limit: int, keep: float) -> int:
    return int(round(limit * keep, 6))  # 100 * 0.29 is 28.999...


def _check_keep(keep: object) -> None:
    if not isinstance(keep, int | float) or not 0 < keep <= 1:
        raise ValueError("keep must be above 0 and at most 1")
