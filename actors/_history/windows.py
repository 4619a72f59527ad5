"""Windows decide what a conversation goes on remembering after each commit."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from actors._history.message import Message
from actors._history.tokens import CountTokens, TokenCounts, check_count, check_counter

Messages = tuple[Message, ...]


class Window(ABC):
    """Each method takes the history, whose first `stored` messages were there before the draft."""

    def _evictions(self, history: Messages, stored: int) -> Sequence[int]:
        """The indexes to forget, in ascending order."""
        superseded = self._superseded(history, stored)
        if not superseded:
            return self._overflow(history)
        left = sorted(set(range(len(history))).difference(superseded))
        overflow = self._overflow(tuple(history[i] for i in left))
        return sorted([*superseded, *(left[i] for i in overflow)])

    @abstractmethod
    def _superseded(self, history: Messages, stored: int) -> list[int]:
        """The system messages that the draft's own make needless."""

    @abstractmethod
    def _overflow(self, history: Messages) -> Sequence[int]:
        """The messages that must go for the rest to fit."""


@dataclass(frozen=True)
class MessageWindow(Window):
    """Keeps the newest messages, by the rule of Spring AI 1.1.8's `MessageWindowChatMemory`.

    System messages count but are never evicted; a new one replaces those stored. This window
    can cut a turn in two, so prefer `TurnWindow`. Raises `ValueError` for a limit below 1.
    """

    max_messages: int = 20

    def __post_init__(self) -> None:
        check_count("max_messages", self.max_messages)

    def _superseded(self, history: Messages, stored: int) -> list[int]:
        for message in history[stored:]:
            if message._role == "system" and message not in history[:stored]:
                return [i for i in range(stored) if history[i]._role == "system"]
        return []

    def _overflow(self, history: Messages) -> Sequence[int]:
        excess = max(0, len(history) - self.max_messages)
        for message in history[:excess]:
            if message._role == "system":
                return [i for i, m in enumerate(history) if m._role != "system"][:excess]
        return range(excess)


class _WholeTurns(Window):
    """Evicts the oldest turns whole, never the newest, and pins plain-text system messages."""

    def _superseded(self, history: Messages, stored: int) -> list[int]:
        added = [i for i in range(stored, len(history)) if history[i]._pinned]
        if not added:
            return []
        before = [i for i in range(stored) if history[i]._pinned]
        if {history[i] for i in added} <= {history[i] for i in before}:
            return added
        first = {history[i]: i for i in reversed(added)}
        return before + [i for i in added if first[history[i]] != i]

    def _overflow(self, history: Messages) -> Sequence[int]:
        cut = self._cut(history, turn_starts(history))
        return [i for i in range(cut) if not history[i]._pinned]

    @abstractmethod
    def _cut(self, history: Messages, starts: list[int]) -> int:
        """The index at which remembering begins."""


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

    def _cut(self, history: Messages, starts: list[int]) -> int:
        if len(starts) <= self.max_turns:
            return 0
        return starts[-max(1, _share(self.max_turns, self.keep))]


@dataclass(frozen=True)
class TokenWindow(_WholeTurns):
    """Keeps the newest whole turns that fit `max_tokens`, and always the very newest.

    `keep` and the errors are those of `TurnWindow`.
    """

    max_tokens: int
    count_tokens: CountTokens = field(repr=False)
    keep: float = 1.0

    def __post_init__(self) -> None:
        check_count("max_tokens", self.max_tokens)
        check_counter(self.count_tokens)
        _check_keep(self.keep)

    def _cut(self, history: Messages, starts: list[int]) -> int:
        counts = TokenCounts()
        costs = [counts.cost(message, self.count_tokens) for message in history]
        total, cut = sum(costs), 0
        if total > self.max_tokens:
            for start, cut in pairwise([0, *starts]):
                total -= sum(costs[i] for i in range(start, cut) if not history[i]._pinned)
                if total <= _share(self.max_tokens, self.keep):
                    break
        return cut


def turn_starts(history: Sequence[Message]) -> list[int]:
    return [i for i, message in enumerate(history) if message._role == "user"]


def _share(limit: int, keep: float) -> int:
    return int(round(limit * keep, 6))  # 100 * 0.29 is 28.999...


def _check_keep(keep: object) -> None:
    if not isinstance(keep, int | float) or not 0 < keep <= 1:
        raise ValueError("keep must be above 0 and at most 1")
