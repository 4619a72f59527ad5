"""What a command prints. None of it may hold a key, a password, an owner or a message's text."""

import sys
import time
from typing import Self

_SECONDS_ON_A_TERMINAL, _SECONDS_IN_A_LOG = 0.25, 5.0


class Failure(Exception):
    """Ends a command. Its text is the one line that is printed."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Progress:
    """A running count on standard error. Nothing is shown for work that ends quickly."""

    def __init__(self, doing: str, total: int | None = None) -> None:
        self._doing, self.total = doing, total
        self.done = 0
        self._on_a_terminal = sys.stderr.isatty()
        self._interval = _SECONDS_ON_A_TERMINAL if self._on_a_terminal else _SECONDS_IN_A_LOG
        self._shown_at = time.monotonic()
        self._width = 0  # of the line that the terminal shows

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._erase()

    def advance(self, count: int) -> None:
        self.done += count
        if time.monotonic() - self._shown_at < self._interval:
            return
        self._shown_at = time.monotonic()
        line = f"{self._doing}: {self.done:,}" + (f" of {self.total:,}" if self.total else "")
        if self._on_a_terminal:
            self._width = len(line)
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
        else:
            print(line, file=sys.stderr)

    def warn(self, line: str) -> None:
        """Print a warning about something that the command skips."""
        self._erase()
        print(line, file=sys.stderr)

    def _erase(self) -> None:
        if self._width:
            print(f"\r{' ' * self._width}\r", end="", file=sys.stderr, flush=True)
            self._width = 0
