"""The few kinds of content that every provider has, through which all translation passes.

A format reads its own messages into these parts, and writes these parts as its own messages. So
no format knows another, and a new provider is one more file rather than one for each pair.
Thinking has no part here: it is sealed for the provider that made it, and readers skip it.
"""

import base64
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from actors._history.jsontext import checked_json, dumps

PDF = "application/pdf"
IMAGES = frozenset({"image/gif", "image/jpeg", "image/png", "image/webp"})  # those that all take
_BY_EXTENSION = {
    "csv": "text/csv",
    "docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    "gif": "image/gif",
    "jpeg": "image/jpeg",
    "jpg": "image/jpeg",
    "md": "text/markdown",
    "pdf": PDF,
    "png": "image/png",
    "txt": "text/plain",
    "webp": "image/webp",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


@dataclass(frozen=True, repr=False)
class Text:
    text: str


class Note(Text):
    """Text that stands apart from the speaker's own words, such as a stand-in for what was lost."""


NO_ATTACHMENT = Note("[An attachment that this model cannot read was left out.]")
NO_TOOL = Note("[A tool of another provider was used here.]")
NO_CONTENT = Note("[Content that this model cannot read was left out.]")
NO_REFERENT = Note("[An item that only another provider holds was left out.]")


@dataclass(frozen=True, repr=False)
class Media:
    """An image, a document or a clip: either `data`, in standard base64, or a public `url`."""

    type: str
    data: str | None = None
    url: str | None = None
    name: str | None = None

    def as_url(self) -> str:
        return self.url or f"data:{self.type};base64,{self.data}"


@dataclass(frozen=True, repr=False)
class IdField:
    """Where a message holds a call's id, so that it can change while the rest stays as it came."""

    holder: dict[str, Any]
    key: str

    def set(self, id: str | None) -> None:
        self.holder[self.key] = id


@dataclass(repr=False)
class Call:
    id: str | None
    name: str
    arguments: dict[str, Any]
    field: IdField | None = None
    running: bool = False  # its result may come turns later


@dataclass(repr=False)
class Result:
    id: str | None
    name: str | None
    content: list[Text | Media]
    field: IdField | None = None
    failed: bool = False
    running: bool = False  # more results may follow

    def attachments(self) -> list[Text | Media]:
        """Its media under a label, for a format that must send them apart from the result."""
        media = [part for part in self.content if isinstance(part, Media)]
        return [Note(f"[The tool {self.name} returned this:]"), *media] if media else []


Part = Text | Media | Call | Result


def joined(parts: Iterable[Part]) -> str:
    """The text among `parts`, for a place that takes one string."""
    return "\n\n".join(part.text for part in parts if isinstance(part, Text))


def string(value: object) -> str:
    """Readers meet fields that nothing has checked, and take a bad one for a missing one."""
    return value if isinstance(value, str) else ""


def mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def inline_media(media_type: str, data: object, name: object = None) -> Text | Media:
    """Media from base64 in either alphabet. A text file becomes its text, which all can read."""
    encoded = string(data).replace("-", "+").replace("_", "/")
    if not encoded:
        return NO_ATTACHMENT
    if "\n" not in encoded:
        encoded += "=" * (-len(encoded) % 4)
    media_type = media_type.partition(";")[0].lower().replace("image/jpg", "image/jpeg")
    if media_type.startswith("text/") or media_type == "application/json":
        with suppress(ValueError):
            return Note(base64.b64decode(encoded).decode())
    return Media(media_type, data=encoded, name=string(name) or None)


def linked_media(url: object, default_type: str, name: object = None) -> Text | Media:
    """Media from a data URL or a web address. Any other link is one provider's own."""
    url = string(url)
    if url.startswith("data:"):
        media_type, _, data = url.removeprefix("data:").partition(";base64,")
        return inline_media(media_type, data, name)
    if not url.startswith(("https://", "http://")):
        return NO_ATTACHMENT
    return Media(_type_by_name(url, default_type), url=url, name=string(name) or None)


def file_media(data: object, name: object) -> Text | Media:
    """A file as OpenAI's two APIs hold it: a data URL, or bare base64 beside a file name."""
    if string(data).startswith("data:"):
        return linked_media(data, PDF, name)
    return inline_media(_type_by_name(string(name), PDF), data, name)


def _type_by_name(name: str, default: str) -> str:
    extension = name.partition("?")[0].rpartition(".")[2]
    return _BY_EXTENSION.get(extension.lower(), default)


def arguments_from(value: object) -> dict[str, Any]:
    """A call's arguments as an object, whatever the model wrote, and with none of it lost."""
    if isinstance(value, str):
        if not value.strip():
            return {}
        if not _is_json(value):
            return {"invalid_json": value}
        value = json.loads(value)
    if value is None:
        return {}
    return value if isinstance(value, dict) else {"input": value}


def mend_arguments(call: dict[str, Any]) -> None:
    """Many servers parse `arguments` again, so ones that were cut off would fail every request."""
    arguments = call.get("arguments")
    if isinstance(arguments, str) and not _is_json(arguments):
        call["arguments"] = dumps(arguments_from(arguments))


def _is_json(text: str) -> bool:
    try:
        checked_json(json.loads(text))  # Python's parser lets NaN and lone surrogates through
    except (ValueError, RecursionError):
        return False
    return True
