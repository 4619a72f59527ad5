"""Takes the large files out of a message's JSON, and puts them back byte for byte. No I/O.

This module knows no provider's format. `Message.files` lists the files, and each file is then
looked for in the JSON text under every encoding that it may have (its *spelling*), such as URL-safe
base64. Where the file is found, its id takes its place, encoded in the same way. What is left is
the *skeleton*: still a well-formed message, whose files hold only their ids. A file in any other
encoding stays where it is.

The log stores such a message under the format "apart", as the JSON of an `Apart`.
"""

import base64
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from actors._history.formats import APART, FORMATS
from actors._history.jsontext import dumps
from actors._history.log.entries import BODY, FORMAT, Entry, messages_of, with_body
from actors._history.message import FILES_NOT_READ, Message
from actors._history.parts import File, Part, ToolResult

LARGE = 2048  # In bytes. For a smaller file, another row would cost more than it saves.

_SPELLINGS: dict[str, Callable[[bytes], bytes]] = {
    "base64": base64.b64encode,
    "urlsafe": base64.urlsafe_b64encode,
    "unpadded": lambda data: base64.b64encode(data).rstrip(b"="),
    "urlsafe unpadded": lambda data: base64.urlsafe_b64encode(data).rstrip(b"="),
    "lines": lambda data: base64.encodebytes(data).rstrip().replace(b"\n", rb"\n"),
    "crlf lines": lambda data: base64.encodebytes(data).rstrip().replace(b"\n", rb"\r\n"),
    "text": lambda data: dumps(data.decode(errors="replace"))[1:-1].encode(),
}


class Taken(NamedTuple):
    """A file that has been taken out."""

    id: str
    size: int
    media_type: str  # kept here, since the skeleton has no bytes to detect the type from
    spelling: str
    key: str = ""  # the key of the record that holds the file's bytes

    def spelt(self, data: bytes) -> str:
        return _SPELLINGS[self.spelling](data).decode()

    @property
    def stub(self) -> str:
        return self.spelt(self.id.encode())


class Apart(NamedTuple):
    format: str
    skeleton: str
    files: list[Taken]

    @staticmethod
    def parse(body: str) -> "Apart":
        fields = json.loads(body)
        return Apart(fields["format"], fields["skeleton"], [*map(Taken._make, fields["files"])])

    def in_place_of(self, entry: Entry) -> Entry:
        return with_body(entry, dumps(self._asdict()), APART.name)

    def whole(self, entry: Entry, contents: Mapping[str, bytes]) -> Entry:
        """Rebuild the original entry. `contents` has each file's bytes under its record's key."""
        body = self.skeleton
        for file in reversed(self.files):
            body = body.replace(file.stub, file.spelt(contents[file.key]))
        return with_body(entry, body, self.format)


def may_hold_files(entry: Entry) -> bool:
    return entry[FORMAT] is not None and len(entry[BODY]) > LARGE


def taken_apart(entry: Entry) -> tuple[Apart, dict[str, bytes]] | None:
    """Split an entry into an `Apart` and a dict from each file's id to its bytes.

    Returns None if the entry has no large file that can be taken out.
    """
    [message] = messages_of([entry], "")
    skeleton, files, contents = entry[BODY], [], {}
    # The largest first, since a smaller one may be a part of it.
    inline = sorted(message.files, key=lambda file: -(file.size or 0))
    for file in {file.id: file for file in inline if (file.size or 0) >= LARGE}.values():
        id, data = file.id or "", file.data or b""
        copies = sum(other.id == id for other in inline)
        for spelling in _SPELLINGS:
            taken = Taken(id, len(data), file.media_type, spelling)
            spelt = taken.spelt(data)
            # Skip this spelling if its text also occurs outside the files, where it would be
            # replaced too, or if the message already contains the stub, which would be mistaken for
            # the file when the message is rebuilt.
            if skeleton.count(spelt) == copies and taken.stub not in skeleton:
                skeleton, contents[id] = skeleton.replace(spelt, taken.stub), data
                files.append(taken)
                break
    return (Apart(entry[FORMAT] or "", skeleton, files), contents) if files else None


class Hollow(Message):
    """A stored message whose large files were not read. `to_dict` has "" in place of each."""

    __slots__ = ("_apart",)
    _apart: Apart

    def to_dict(self) -> dict[str, Any]:
        """The dict has a `files_not_read` key, so it cannot be stored again with empty files."""
        return super().to_dict() | {FILES_NOT_READ: True}

    @property
    def parts(self) -> tuple[Part, ...]:
        wire = json.loads(self._apart.skeleton)
        by_stub = {file.id.encode(): file for file in self._apart.files}
        return _without_stubs(self._marks().put_on(self._reader(wire).read(wire)), by_stub)


def readable(message: Message) -> Message:
    """Return a `Hollow` if the message's files are stored apart, or else the message itself."""
    if message._format is not APART:
        return message
    hollow, apart = object.__new__(Hollow), Apart.parse(message._body)
    for name in Message.__slots__:
        setattr(hollow, name, getattr(message, name))
    hollow._apart, hollow._format, hollow._body = apart, FORMATS[apart.format], apart.skeleton
    for file in apart.files:
        hollow._body = hollow._body.replace(file.stub, "")
    return hollow


def _without_stubs(parts: Iterable[Part], by_stub: Mapping[bytes, Taken]) -> tuple[Part, ...]:
    found = []
    for part in parts:
        if isinstance(part, ToolResult):
            part = part._with(content=_without_stubs(part.content, by_stub))
        elif isinstance(part, File) and (taken := by_stub.get(part.data or b"")):
            part = File(taken.media_type, name=part.name, _unread=(taken.id, taken.size))
        found.append(part)
    return tuple(found)
