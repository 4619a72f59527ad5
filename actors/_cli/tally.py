"""Counts digests in a temporary database, so that memory does not grow with a file."""

from typing import NamedTuple


class Seen(NamedTuple):
    first: int  # the number of the first line with this digest
    times: int


class Tally:
    def __init__(self) -> None:
        import sqlite3  # some Pythons are built without it, and the other commands work there

        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE seen (digest PRIMARY KEY, first, times) WITHOUT ROWID")

    def note(self, digest: bytes, number: int) -> Seen:
        self._db.execute("INSERT OR IGNORE INTO seen VALUES (?, ?, 0)", (digest, number))
        self._db.execute("UPDATE seen SET times = times + 1 WHERE digest = ?", [digest])
        found = self._db.execute("SELECT first, times FROM seen WHERE digest = ?", [digest])
        return Seen(*found.fetchone())

    def __contains__(self, digest: bytes) -> bool:
        return bool(self._db.execute("SELECT 1 FROM seen WHERE digest = ?", [digest]).fetchone())

    def close(self) -> None:
        self._db.close()
