"""A user's UI message as a stored message, and back again.

The stored form is plain text or OpenAI Chat's, which `turn.prompt` can send to any provider. What
no model needs, such as the client's id and a file's name, goes in the message's metadata. There
`parts` lists the UI message's parts, less the text and the URLs that the content already holds.
"""

import base64
from contextlib import suppress
from typing import Any

from actors import File, InvalidMessage, Message, Text

KEY = "ai_sdk"  # in a question's metadata

Json = dict[str, Any]

_IMAGES = ("image/gif", "image/jpeg", "image/png", "image/webp")  # those that all providers take


def notes_on(question: Message) -> Json:
    """What this package keeps in its metadata. Nothing, if it was stored in some other way."""
    notes = question.metadata.get(KEY)
    return notes if isinstance(notes, dict) else {}


def from_ui(ui_message: Json, *, files: bool) -> Message:
    """Raises `InvalidMessage` for a part that is malformed, or that a model could not be sent."""
    parts = ui_message.get("parts")
    if not (isinstance(parts, list) and all(isinstance(part, dict) for part in parts)):
        raise InvalidMessage("a message's parts must be a list of objects")
    content, outline = [], []
    for part in parts:
        kind = _string(part, "type")
        if kind == "text":
            content.append({"type": "text", "text": _string(part, "text")})
            outline.append({"type": "text"})
        elif kind == "file" and files:
            content.append(_file_content(part))
            outline.append({k: part[k] for k in ("type", "mediaType", "filename") if part.get(k)})
        elif kind == "file":
            raise InvalidMessage("files are not accepted")
        elif kind.startswith("data-"):  # for the page alone
            outline.append(part)
        else:
            raise InvalidMessage("a question may hold only text, file and data parts")
    if all(piece["type"] == "text" and not piece["text"].strip() for piece in content):
        raise InvalidMessage("the question is empty")

    notes = {"id": ui_message["id"], "parts": outline}
    if ui_message.get("metadata") is not None:
        notes["metadata"] = ui_message["metadata"]
    if len(content) == 1 and content[0]["type"] == "text":
        return Message.user(content[0]["text"], metadata={KEY: notes})
    return Message.of({"role": "user", "content": content}, metadata={KEY: notes})


def to_ui_parts(question: Message) -> list[Json]:
    """The parts that `from_ui` was given. A question that it did not make has none."""
    pieces, parts = iter(question.parts), []
    for part in notes_on(question).get("parts") or ():
        match None if part["type"].startswith("data-") else next(pieces):
            case File() as file:
                part |= {"url": file.as_url()}
            case Text(text) if part["type"] == "file":
                part |= {"url": _data_url(part["mediaType"], text.encode())}
            case Text(text):
                part |= {"text": text}
        parts.append(part)
    return parts


def _file_content(part: Json) -> Json:
    """A file that no model takes is refused now, or it would fail every later request too."""
    url, media_type = _string(part, "url"), _string(part, "mediaType").partition(";")[0].lower()
    filename = _string(part, "filename") if part.get("filename") else "document.pdf"
    if url.startswith(("https://", "http://")) and media_type in _IMAGES:
        return {"type": "image_url", "image_url": {"url": url}}

    data = _decoded(url)
    url = _data_url(media_type, data)
    if media_type in _IMAGES:
        return {"type": "image_url", "image_url": {"url": url}}
    if media_type == "application/pdf":
        return {"type": "file", "file": {"filename": filename, "file_data": url}}
    if media_type.startswith("text/") or media_type == "application/json":
        with suppress(UnicodeDecodeError):
            return {"type": "text", "text": data.decode()}
    raise InvalidMessage("a file must be a GIF, JPEG, PNG or WebP image, a PDF, or text in UTF-8")


def _decoded(url: str) -> bytes:
    head, _, encoded = url.partition(";base64,")
    if head.startswith("data:") and encoded:
        with suppress(ValueError):
            return base64.b64decode(encoded, validate=True)
    raise InvalidMessage("a file's url must hold its data in base64, or be an image's web address")


def _data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def _string(part: Json, field: str) -> str:
    value = part.get(field)
    if not isinstance(value, str):
        raise InvalidMessage(f"a part's {field} must be a string")
    return value
