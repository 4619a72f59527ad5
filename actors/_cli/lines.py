"""Reads and checks a file for `import`, and gives each of its conversations an id.

The id is a digest of what the line says, however it is spaced. So an import that is run again
finds what it has stored already, and needs no journal that could disagree with the store.
"""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import closing
from typing import IO, Any, NamedTuple
from uuid import UUID

from actors._cli.files import numbered_lines
from actors._cli.owners import owner_of
from actors._cli.report import Failure
from actors._cli.tally import Tally
from actors._engine.names import checked_name
from actors._errors import ActorsError, InvalidMessage
from actors._history.log.commit import Retention
from actors._history.log.entries import ALIAS, Entry
from actors._history.transfer.contents import Contents
from actors._history.transfer.restore import Restoration

_AN_ARRAY = "it is a JSON array; put one conversation on each line, as `jq -c '.[]'` does"


class Line(NamedTuple):
    number: int
    id: str
    owner: str
    name: str | None
    contents: Contents
    size: int
    is_an_export: bool

    def last_message(self) -> Entry | None:
        """The last of the messages that came with an id."""
        return next((entry for entry in reversed(self.contents.entries) if entry[ALIAS]), None)


def read(file: IO[str], retention: Retention, owner: str | None) -> Iterator[Line]:
    """Yield the lines of `owner`, or all lines if None. Raises `Failure` at the first bad one."""
    with closing(Tally()) as tally:
        for number, text in numbered_lines(file):
            try:
                data = _parsed(text)
                data["owner"] = owner_of(data, owner)
                if owner in (None, data["owner"]):
                    yield _line(number, data, len(text), retention, tally)
            except ActorsError as error:
                raise Failure(f"line {number}: {error}") from None


def _parsed(text: str) -> dict[str, Any]:
    try:
        data = json.loads(text.encode())
    except UnicodeError:
        raise InvalidMessage("it is not UTF-8; save the file with that encoding") from None
    except json.JSONDecodeError as error:
        if text.strip() == "[":
            raise InvalidMessage(_AN_ARRAY) from None
        raise InvalidMessage(
            f"it is not valid JSON at character {error.pos + 1}; "
            "each line must hold one whole conversation"
        ) from None
    except (ValueError, RecursionError):
        raise InvalidMessage("it has too long a number, or is nested too deeply") from None
    if isinstance(data, list) and data:
        raise InvalidMessage(_AN_ARRAY)
    if not isinstance(data, dict):
        raise InvalidMessage("it must be one JSON object, with an owner and messages")
    return data


def _line(number: int, data: dict[str, Any], size: int, retention: Retention, tally: Tally) -> Line:
    owner = data.pop("owner")
    restoration = Restoration(data, retention, time.time_ns())
    name = None if restoration.name is None else checked_name(restoration.name)
    for _ in restoration.read():
        pass
    if name is not None and (first := tally.note(_digest(owner, name), number).first) != number:
        raise InvalidMessage(f"its owner and name are those of line {first}")
    # Identical lines are separate conversations, such as two that are both still empty. So the id
    # includes how many times the line has occurred.
    digest = _digest(owner, data)
    id = UUID(bytes=_digest(digest.hex(), tally.note(digest, number).times), version=4)
    return Line(number, str(id), owner, name, restoration.contents, size, "version" in data)


def _digest(*values: object) -> bytes:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).digest()[:16]
