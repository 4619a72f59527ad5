"""Long jobs are generators, so that whoever runs one can let other tasks in between its steps."""

from collections.abc import Iterator

Work = Iterator[int]  # each step yields how much it did, as so many characters of text

PER_MESSAGE = 1000
BETWEEN_PAUSES = 200 * PER_MESSAGE  # a few milliseconds
