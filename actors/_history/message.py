"""An immutable message in any provider's form."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, get_args

from actors._durations import as_datetime
from actors._errors import InvalidMessage
from actors._history.formats import FORMATS, GEMINI, OPAQUE, form_of, recognise
from actors._history.formats.base import Format, Role, Wire
from actors._history.jsontext import checked_json, checked_metadata, checked_text, dumps
from actors._history.parts import NO_MARKS, File, Part, ResultMarks, Text, ToolResult
from actors._history.sdk import is_from_gemini

REDACTED = "redacted"  # the key in a message's metadata that marks it as redacted
FILES_NOT_READ = "files_not_read"  # marks the dict of a message that was read with `files=False`

_LACKS_FILES = "this message was read with files=False, so it lacks its files"

_PLAIN: dict[str, Role] = {"system": "system", "user": "user", "assistant": "assistant"}


class Message:
    """One message, kept exactly as the provider wrote it, plus the application's metadata.

    Build it with `system`, `user`, `assistant` or `of`. Each raises `InvalidMessage` for a lone
    surrogate, for what is not JSON, and for anything over 32 MiB or 100 levels deep.
    Two messages are equal when their roles, dicts and metadata are, whatever their ids and times.
    """

    # Most messages are only a role and a text. Those have no `_format`, and `_body` is the text.
    # For the rest `_body` is JSON, which nobody can mutate and which is small in memory.
    __slots__ = ("_body", "_format", "_id", "_joined", "_metadata", "_pinned", "_role", "_time")
    _role: Role
    _body: str
    _format: Format | None
    _metadata: str | None
    _pinned: bool  # a system message that holds nothing but text
    _joined: bool  # a user's message that belongs to the turn of the question before it
    _id: str | None
    _time: int | None  # in nanoseconds

    def __init__(self) -> None:
        raise TypeError("use Message.system, Message.user, Message.assistant or Message.of")

    @staticmethod
    def system(text: str, *, metadata: Mapping[str, Any] | None = None) -> "Message":
        """Make the message `{"role": "system", "content": text}`."""
        return _from_text("system", text, metadata)

    @staticmethod
    def user(text: str, *, metadata: Mapping[str, Any] | None = None) -> "Message":
        """Make the message `{"role": "user", "content": text}`."""
        return _from_text("user", text, metadata)

    @staticmethod
    def assistant(text: str, *, metadata: Mapping[str, Any] | None = None) -> "Message":
        """Make the message `{"role": "assistant", "content": text}`."""
        return _from_text("assistant", text, metadata)

    @staticmethod
    def of(
        value: object, *, role: Role | None = None, metadata: Mapping[str, Any] | None = None
    ) -> "Message":
        """Make a message from a dict or an SDK's object.

        The value may be in OpenAI Chat, OpenAI Responses, Anthropic or Gemini format. With `role`,
        it may be any JSON object, and is stored as opaque. A `Message` is returned as it is, unless
        `metadata` is given: the result is then a new message with that metadata in place of the
        old.
        """
        if isinstance(value, Message):
            if type(value) is not Message:
                raise InvalidMessage(_LACKS_FILES)
            if role not in (None, value._role):
                raise InvalidMessage("a Message's role cannot be changed")
            if metadata is None:
                return value
            return _make(value._role, value._body, value._format, checked_metadata(metadata))

        if type(value) is dict and len(value) == 2 and role is None:  # most are this simple
            name, text = value.get("role"), value.get("content")
            if type(name) is str and name in _PLAIN and type(text) is str:
                return _from_text(_PLAIN[name], text, metadata)
        if isinstance(value, str | list | tuple):
            hint = "Message.user(text)" if isinstance(value, str) else "add(*messages)"
            raise InvalidMessage(f"a {type(value).__name__} is not a message; use {hint}")
        gemini = GEMINI.claims(dict(value)) if isinstance(value, Mapping) else is_from_gemini(value)
        body = checked_json(value, gemini=gemini and role is None)
        wire = json.loads(body)
        if not isinstance(wire, dict):
            raise InvalidMessage(f"a message must be a JSON object, not {type(value).__name__}")
        if FILES_NOT_READ in wire:
            raise InvalidMessage(_LACKS_FILES)
        if role is None:
            form, role = recognise(wire)
        elif role in get_args(Role):
            form = OPAQUE
        else:
            raise InvalidMessage("role must be 'system', 'user', 'assistant' or 'tool'")

        text = wire.get("content")
        if role != "tool" and isinstance(text, str) and wire == {"role": role, "content": text}:
            return _from_text(role, text, metadata)
        return _make(role, body, form, checked_metadata(metadata))

    @property
    def id(self) -> str | None:
        """An opaque id, unique in its conversation and never reused. None until it is stored."""
        return self._id

    @property
    def created_at(self) -> datetime | None:
        """When the message was committed, in UTC. None until then."""
        return None if self._time is None else as_datetime(self._time)

    @property
    def role(self) -> Role:
        """The message's role: "system", "user", "assistant" or "tool"."""
        return self._role

    @property
    def format(self) -> str | None:
        """The format that the message is stored in.

        This is a name that `Turn.prompt` takes, "opaque" for other JSON, or None if the message is
        only a role and a text.
        """
        return None if self._format is None else self._format.name

    @property
    def pinned(self) -> bool:
        """Whether this is a system message with nothing but text, which no window evicts."""
        return self._pinned

    @property
    def text(self) -> str:
        """The message's plain text, without thinking, tool arguments or media."""
        return self._body if self._format is None else self._format.text(self.to_dict())

    @property
    def parts(self) -> tuple[Part, ...]:
        """The message's content, in order, as parts that are the same for every format.

        Each is a `Text`, `Reasoning`, `File`, `Source`, `ToolCall`, `ToolResult` or `Data`.
        """
        if self._format is None:
            return (Text(self._body),)
        wire = self.to_dict()
        return tuple(self._marks().put_on(self._reader(wire).read(wire)))

    @property
    def files(self) -> tuple[File, ...]:
        """The message's inline files, including those in tool results. Each has `id` and `size`."""
        inner = (p.content if isinstance(p, ToolResult) else (p,) for p in self.parts)
        return tuple(p for parts in inner for p in parts if isinstance(p, File) and p.id)

    def _is_redacted(self) -> bool:
        return REDACTED in (self._metadata or "") and self.metadata.get(REDACTED) is True

    def _marks(self) -> ResultMarks:
        if self._role != "tool" or self._metadata is None:
            return NO_MARKS
        return ResultMarks.from_metadata(self.metadata)

    def _reader(self, wire: Wire) -> Format:
        # Detect the format again, because the stored name was a guess by a version that may have
        # known fewer formats.
        if self._format is not OPAQUE:
            return form_of(wire)
        # Stores also hold Gemini's contents as opaque, from before they had a form of their own.
        is_gemini = wire.keys() == {"role", "parts"} and wire["role"] in ("user", "model")
        return form_of(wire) if is_gemini else OPAQUE

    @property
    def metadata(self) -> dict[str, Any]:
        """A fresh copy of the application's own data, which never reaches a prompt."""
        return {} if self._metadata is None else dict(json.loads(self._metadata))

    def to_dict(self) -> dict[str, Any]:
        """Return a fresh copy of the message's original dict, unknown fields included."""
        if self._format is None:
            return {"role": self._role, "content": self._body}
        wire: Wire = json.loads(self._body)
        return wire

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Message):
            return NotImplemented
        return self is other or (
            self._role == other._role
            and self.to_dict() == other.to_dict()
            and self.metadata == other.metadata
        )

    def __hash__(self) -> int:
        return hash(_frozen(self.to_dict()))

    def __repr__(self) -> str:
        return f"<Message role={self._role!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        labels = {"_id": self._id, "_time": self._time}
        return from_stored_form, (stored_form(self),), (None, labels)


def stored_form(message: Message) -> list[Any]:
    """`[role, text]`, or `[role, text or dict, format, metadata]`, ready for JSON."""
    body = message._body if message._format is None else message.to_dict()
    if message._format is None and message._metadata is None:
        return [message._role, body]
    return [message._role, body, message.format, message.metadata or None]


def from_stored_form(stored: list[Any]) -> Message:
    """Rebuild a message from its `stored_form`.

    Nothing is validated again, so stricter rules never lock out old data.
    """
    role, body, *rest = stored
    name, metadata = rest or (None, None)
    form = None if name is None else FORMATS[name]
    return _make(role, dumps(body) if form else body, form, dumps(metadata) if metadata else None)


def _from_text(role: Role, text: str, metadata: Mapping[str, Any] | None) -> Message:
    if not isinstance(text, str):
        raise InvalidMessage(f"the text must be a str, not {type(text).__name__}")
    return _make(role, checked_text(str.__str__(text)), None, checked_metadata(metadata))


def _make(role: Role, body: str, form: Format | None, metadata: str | None) -> Message:
    message = object.__new__(Message)
    message._role = role
    message._body = body
    message._format = form
    message._metadata = metadata
    message._pinned = role == "system" and (form is None or form.is_only_text(json.loads(body)))
    message._joined = False
    message._id = message._time = None
    return message


def _frozen(value: object) -> object:
    """JSON as a value that hashes alike whenever it is equal, whatever the order of its keys."""
    if isinstance(value, dict):
        return frozenset((key, _frozen(item)) for key, item in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
