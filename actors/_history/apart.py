"""Takes the large files out of a message's JSON, and puts them back byte for byte. No I/O.

It knows no provider's form. `Message.files` says what the files are, and each is then looked for in
the JSON's text, in each way that one may be spelt. Where it is found, its id takes its place, spelt
in the same way. What is left is the *skeleton*: still a well-formed message, whose files hold only
their ids. A file that is spelt in some other way stays where it is.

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

LARGE = 2048  # bytes. For less, another row would cost more than it saves.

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
    media_type: str  # since a skeleton has no bytes to tell it by
    spelling: str
    key: str = ""  # of the record that holds its bytes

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
        """The entry as it was, given each file's bytes under its key."""
        body = self.skeleton
        for file in reversed(self.files):
            body = body.replace(file.stub, file.spelt(contents[file.key]))
        return with_body(entry, body, self.format)


def may_hold_files(entry: Entry) -> bool:
    return entry[FORMAT] is not None and len(entry[BODY]) > LARGE


def taken_apart(entry: Entry) -> tuple[Apart, dict[str, bytes]] | None:
    """With each file's bytes under its id. None if it has no large file."""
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
            # Only if no text of the message's own would go with it, or be taken for it later.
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
        """With a mark, so that it cannot be stored again as a message with empty files."""
        return super().to_dict() | {FILES_NOT_READ: True}

    @property
    def parts(self) -> tuple[Part, ...]:
        wire = json.loads(self._apart.skeleton)
        by_stub = {file.id.encode(): file for file in self._apart.files}
        return _without_stubs(self._marks().put_on(self._reader(wire).read(wire)), by_stub)


def readable(message: Message) -> Message:
    """A message from the log, as a `Hollow` if it is stored apart."""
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
