"""What a message holds, in the same terms for every form. See `Message.parts`."""

import base64
import hashlib
import re
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

RESULT = "result"  # the key in a message's metadata that holds its `ResultMarks`


@dataclass(frozen=True, repr=False)
class Part:
    """The base of every part. A repr gives only the kind, since the rest is users' text."""

    _: KW_ONLY
    # What a translation sends in place of this part, if not the default for its kind.
    _stand_in: "tuple[Part, ...] | None" = field(default=None, compare=False)
    # The stored JSON that the model reads, if that is more than the part shows. Tokens are counted
    # on it.
    _whole: Any = field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def _with(self, **changes: Any) -> Self:
        """Like `dataclasses.replace`, which is too slow to run for each call in each prompt."""
        part = object.__new__(type(self))
        vars(part).update(vars(self), **changes)
        return part


@dataclass(frozen=True, repr=False)
class Text(Part):
    """What the speaker said. One answer may be split into several, as at each citation."""

    text: str


@dataclass(frozen=True, repr=False)
class Reasoning(Part):
    """A model's thinking, or a summary of it. `text` is empty if the provider encrypted it."""

    text: str


@dataclass(frozen=True, repr=False)
class File(Part):
    """An image, a document or a clip, either inline as standard `base64` or at a web `url`.

    Both fields are None if only the provider holds the file, or if the message was read with
    `files=False`. `media_type` is the type that the message gives, unless the bytes show that to be
    wrong. If the message gives none, it is a guess.
    """

    media_type: str
    base64: str | None = None
    url: str | None = None
    name: str | None = None
    _wrong_label: str | None = field(default=None, compare=False, kw_only=True)
    # The id and size of a file whose bytes were not read.
    _unread: tuple[str, int] | None = field(default=None, compare=False, kw_only=True)

    @property
    def id(self) -> str | None:
        """The id to pass to `Supervisor.file`, or None if the file is not inline.

        Files with the same bytes have the same id.
        """
        return self._measured[0] if self._measured else None

    @property
    def size(self) -> int | None:
        """The file's size in bytes, or None if the file is not inline."""
        return self._measured[1] if self._measured else None

    @cached_property
    def _measured(self) -> tuple[str, int] | None:
        if self._unread or (data := self.data) is None:
            return self._unread
        return hashlib.sha256(data).hexdigest()[:36], len(data)

    @property
    def data(self) -> bytes | None:
        """The file's bytes, or None if `base64` is missing or broken."""
        try:
            return None if self.base64 is None else base64.b64decode(self.base64)
        except ValueError:
            return None

    def as_url(self) -> str | None:
        """Return the file's web address, or else a data URL. Returns None if it has neither."""
        return self.url or (self.base64 and f"data:{self.media_type};base64,{self.base64}")


def is_file_id(value: str) -> bool:
    return re.fullmatch("[0-9a-f]{36}", value) is not None


@dataclass(frozen=True, repr=False)
class Source(Part):
    """A page or a document that was cited, or that a search found."""

    url: str | None
    title: str | None


@dataclass(frozen=True, repr=False, kw_only=True)
class _ToolPart(Part):
    hosted: bool = False
    running: bool = False
    visibility: Literal["shown", "redacted", "private"] = "shown"
    # The object and the key that hold the call's id, so that a prompt can change only that.
    _id_field: tuple[dict[str, Any], str] | None = field(default=None, compare=False)


@dataclass(frozen=True, repr=False)
class ToolCall(_ToolPart):
    """A model's call to a tool, with its arguments parsed.

    Arguments that are not valid JSON are given as `{"invalid_json": text}`. `hosted` means that the
    provider runs the tool, and `running` that the result may come turns later. `visibility` is set
    by a framework: a page must not see a "private" call at all, or the result of a "redacted" one.
    Gemini's calls may have no `id`. A turn sets `approved` and `waiting_for` on the calls that it
    hands out.
    """

    id: str | None
    name: str
    arguments: dict[str, Any]
    _: KW_ONLY
    approved: bool = False
    waiting_for: Literal["approval", "output"] | None = None


@dataclass(frozen=True, repr=False)
class ToolResult(_ToolPart):
    """The result of a tool call.

    `hosted` and `visibility` are as in `ToolCall`, and `running` means that more results may
    follow. Some formats leave out the tool's `name`. A result with no `call_id` is paired with its
    call by `name`.
    """

    call_id: str | None
    name: str | None
    content: tuple[Part, ...]
    failed: bool = False
    _skip: int = field(default=0, compare=False, kw_only=True)  # see `Pairing.skip_for`

    @property
    def text(self) -> str:
        """The text in the result's content. A result that is JSON is given as JSON text."""
        return "\n\n".join(part.text for part in self.content if isinstance(part, Text))


@dataclass(frozen=True, repr=False)
class Data(Part):
    """Content of any other kind, as it is stored: a compaction, a setting, or JSON of your own."""

    value: Any


@dataclass(frozen=True)
class ResultMarks:
    """Facts about a result that its format has no field for, and so are kept in its metadata."""

    failed: bool = False
    skip: int = 0

    @staticmethod
    def from_metadata(metadata: dict[str, Any]) -> "ResultMarks":
        """Users can edit metadata, so a malformed mark is ignored."""
        marks = metadata.get(RESULT)
        if not isinstance(marks, dict):
            return NO_MARKS
        skip = marks.get("skip")
        return ResultMarks(marks.get("failed") is True, max(skip, 0) if type(skip) is int else 0)

    def put_on(self, parts: list[Part]) -> list[Part]:
        if self is NO_MARKS:
            return parts
        return [
            part._with(failed=part.failed or self.failed, _skip=self.skip)
            if isinstance(part, ToolResult)
            else part
            for part in parts
        ]


NO_MARKS = ResultMarks()
