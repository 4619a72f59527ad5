"""Reads and checks a file for `import`, and gives each of its conversations an id.

The id is a digest of what the line says, however it is spaced. So an import that is run again
finds what it has stored already, and needs no journal that could disagree with the store.
"""

import hashlib
import io
import json
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple
from uuid import UUID

from actors._cli.report import Failure
from actors._engine.names import checked_name, checked_owner
from actors._errors import ActorsError, InvalidMessage
from actors._history.log.commit import Retention
from actors._history.transfer.contents import Contents
from actors._history.transfer.restore import Restoration


class Line(NamedTuple):
    number: int
    id: str
    owner: str
    name: str | None
    contents: Contents
    size: int


@contextmanager
def rereadable(path: Path | None) -> Iterator[IO[str]]:
    """That file, or standard input. A pipe is first copied to a temporary file."""
    with ExitStack() as stack:
        file: IO[bytes] = sys.stdin.buffer if path is None else stack.enter_context(path.open("rb"))
        if file.isatty():
            raise Failure("name a file to import, or pipe one in")
        if not file.seekable():
            pipe, file = file, stack.enter_context(TemporaryFile())
            shutil.copyfileobj(pipe, file)
        # Bytes that are not UTF-8 get through for now, so that their line can be named.
        yield io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape")


def read(file: IO[str], retention: Retention, owner: str | None) -> Iterator[Line]:
    """That owner's lines or all, from the top. Raises `Failure` at the first bad line."""
    file.seek(0)
    with closing(_Tally()) as tally:
        for number, text in enumerate(file, 1):
            text = text.removeprefix("\ufeff")  # files that were joined each bring their own BOM
            if not text.strip():
                continue
            try:
                data = _parsed(text, owner)
                if owner in (None, checked_owner(data["owner"])):
                    yield _line(number, data, len(text), retention, tally)
            except ActorsError as error:
                raise Failure(f"line {number}: {error}") from None


def _parsed(text: str, owner: str | None) -> dict[str, Any]:
    try:
        data = json.loads(text.encode())
    except UnicodeError:
        raise InvalidMessage("it is not UTF-8; save the file with that encoding") from None
    except json.JSONDecodeError as error:
        raise InvalidMessage(
            f"it is not valid JSON at character {error.pos + 1}; "
            "each line must hold one whole conversation"
        ) from None
    except (ValueError, RecursionError):
        raise InvalidMessage("it has too long a number, or is nested too deeply") from None
    if not isinstance(data, dict):
        raise InvalidMessage("it must be one JSON object, with an owner and messages")
    if data.get("owner") is None:
        data["owner"] = owner
    if data["owner"] is None:
        raise InvalidMessage("owner is missing; add it, or give --owner")
    return data


def _line(
    number: int, data: dict[str, Any], size: int, retention: Retention, tally: "_Tally"
) -> Line:
    owner = data.pop("owner")
    restoration = Restoration(data, retention, time.time_ns())
    name = None if restoration.name is None else checked_name(restoration.name)
    for _ in restoration.read():
        pass
    if name is not None and (first := tally.note(_digest(owner, name), number).first) != number:
        raise InvalidMessage(f"its owner and name are those of line {first}")
    # Two lines that are alike are two conversations, such as two that are both still empty.
    digest = _digest(owner, data)
    id = UUID(bytes=_digest(digest.hex(), tally.note(digest, number).times), version=4)
    return Line(number, str(id), owner, name, restoration.contents, size)


def _digest(*values: object) -> bytes:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).digest()[:16]


class _Seen(NamedTuple):
    first: int  # the line's number
    times: int


class _Tally:
    """Counts digests in a temporary database, so that memory does not grow with the file."""

    def __init__(self) -> None:
        import sqlite3  # some Pythons are built without it, and the other commands work there

        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE seen (digest PRIMARY KEY, first, times) WITHOUT ROWID")

    def note(self, digest: bytes, number: int) -> _Seen:
        self._db.execute("INSERT OR IGNORE INTO seen VALUES (?, ?, 0)", (digest, number))
        self._db.execute("UPDATE seen SET times = times + 1 WHERE digest = ?", [digest])
        found = self._db.execute("SELECT first, times FROM seen WHERE digest = ?", [digest])
        return _Seen(*found.fetchone())

    def close(self) -> None:
        self._db.close()
