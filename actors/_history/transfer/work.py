"""Long jobs are generators, so that whoever runs one can let other tasks in between its steps."""

from collections.abc import Iterator

from actors._history.log.entries import BODY, METADATA, SYSTEMS, Entry

Work = Iterator[int]  # each step yields how much it did, as so many characters of text

PER_MESSAGE = 1000
BETWEEN_PAUSES = 200 * PER_MESSAGE  # a few milliseconds


def work_for(entry: Entry) -> int:
    return PER_MESSAGE + len(entry[BODY]) + len(entry[METADATA] or "") + len(entry[SYSTEMS] or "")
