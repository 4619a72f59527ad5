"""A user's UI message as a stored message, and back again.

The stored form is plain text or one of OpenAI's, which `turn.prompt` can send to any provider. What
no model needs, such as the client's id and a file's name, goes in the message's metadata. There
`parts` lists the UI message's parts, less the text and the URLs that the content already holds.
"""

import base64
import json
import re
from contextlib import suppress

from actors import File, FileUnavailable, InvalidMessage, Message, Text
from actors.integrations._file_types import guessed_type
from actors.integrations._pages.chat import ASKED, SERVERS_KEYS, Chat, Json, notes_on
from actors.integrations._pages.stored import parts_of, url_of

_PDF = "application/pdf"
# Every provider accepts these types.
_FOR_MODELS = ("image/gif", "image/jpeg", "image/png", "image/webp", _PDF)
_USUAL_SPELLING = {
    "image/jpg": "image/jpeg",
    "image/pjpeg": "image/jpeg",
    "image/apng": "image/png",
}
# A file's URL, as `history` gives it with `files_at`.
_OWN_ADDRESS = re.compile(r"/files/([0-9a-f]{36})$")
_LONGEST_LABEL = 200


async def from_ui(ui_message: Json, chat: Chat | None, *, files: bool, max_size: int) -> Message:
    """Validate a user's UI message, and convert it to the message to store.

    Raises `InvalidMessage` for a part that is malformed, or that could not be sent to a model, and
    `FileUnavailable` for the address of a file that `chat` does not have.
    """
    parts = ui_message.get("parts")
    if not (isinstance(parts, list) and all(isinstance(part, dict) for part in parts)):
        raise InvalidMessage("a message's parts must be a list of objects")
    content: list[Text | File] = []
    notes: Json = {"id": ui_message["id"], "parts": []}
    if metadata := _clients_own(ui_message.get("metadata")):
        notes["metadata"] = metadata[0]
    size = _size_of(notes)
    for part in parts:
        kind, outline = _string(part, "type"), part
        if kind == "text":
            content.append(Text(_string(part, "text")))
            outline = {"type": "text"}
        elif kind == "file" and files:
            outline, piece = await _file(part, chat)
            content.append(piece)
        elif kind == "file":
            raise InvalidMessage("files are not accepted")
        elif not kind.startswith("data-"):  # data parts are only for the page
            raise InvalidMessage("a question may hold only text, file and data parts")
        notes["parts"].append(outline)
        size += _size_of(outline) + (0 if outline is part else _size_of(content[-1]))
        if size > max_size:
            raise InvalidMessage(f"the question is larger than {max_size} bytes, with its files")

    if all(isinstance(piece, Text) and not piece.text.strip() for piece in content):
        raise InvalidMessage("the question is empty")
    return Message.of(_stored_form(content), metadata={ASKED: notes})


def is_data(part: Json) -> bool:
    """Whether it is one of the page's own parts, which the model is never sent."""
    return bool(part["type"].startswith("data-"))


def ui_parts(question: Message, files_at: str | None = None) -> list[Json]:
    """A question's UI parts: those that `from_ui` was given, or else ones made from its content."""
    pieces = [part for part in parts_of(question) if isinstance(part, Text | File)]
    outlines = notes_on(question, ASKED).get("parts")
    if not outlines:
        shown = [_shown(piece, files_at) for piece in pieces]
        parts = [part for part in shown if part.get("text") or part.get("url")]
        return parts or [{"type": "text", "text": ""}]  # the SDK wants at least one part

    remaining, parts = iter(pieces), []
    for part in outlines:
        label = part.pop("label", part.get("mediaType")) if part["type"] == "file" else None
        match None if is_data(part) else next(remaining):
            case File(base64=str(encoded)) if files_at is None:
                part["url"] = f"data:{label};base64,{encoded}"
            case File() as file:
                part["url"] = url_of(file, files_at)
            case Text(text) if part["type"] == "file":
                part["url"] = f"data:{label};base64,{base64.b64encode(text.encode()).decode()}"
            case Text(text):
                part["text"] = text
        parts.append(part)
    return parts


def gist(question: Message) -> list[object]:
    """A value that is equal for questions with the same content, even if read without files."""
    parts = ui_parts(question, files_at="")
    return [part["url"] if part["type"] == "file" else part for part in parts]


def has_files(question: Message) -> bool:
    return any(part["type"] == "file" for part in notes_on(question, ASKED).get("parts") or ())


def without_files(question: Message) -> Message:
    """A copy for the model, with a note in place of each file.

    The copy keeps the client's id, since a page shows the copy if there is no transcript.
    """
    note = "[A file was attached here, and is no longer available.]"
    texts = [part.get("text", note) for part in ui_parts(question, "") if not is_data(part)]
    notes = {"id": notes_on(question, ASKED)["id"]}
    return Message.user("\n\n".join(texts), metadata={ASKED: notes})


def _clients_own(metadata: object) -> list[object]:
    """The client's metadata without the server's keys, as a list of zero or one JSON values."""
    if isinstance(metadata, dict) and metadata:
        own = {key: value for key, value in metadata.items() if key not in SERVERS_KEYS}
        return [own] if own else []
    return [] if metadata is None else [metadata]


def _shown(piece: Text | File, files_at: str | None) -> Json:
    if isinstance(piece, Text):
        return {"type": "text", "text": piece.text}
    file = {"type": "file", "mediaType": piece.media_type, "url": url_of(piece, files_at)}
    return file | ({"filename": piece.name} if piece.name else {})


async def _file(part: Json, chat: Chat | None) -> tuple[Json, Text | File]:
    """Read a file part as its entry in the notes and its content. Refuses what no model takes."""
    url, label = _string(part, "url"), _string(part, "mediaType")
    name = _string(part, "filename") if part.get("filename") else None
    outline = {"type": "file", "mediaType": label} | ({"filename": name} if name else {})
    media_type = label.partition(";")[0].lower()
    media_type = _USUAL_SPELLING.get(media_type, media_type)

    if url.startswith("data:"):
        head, data = _decoded(url)
        # A browser puts another type in the data URL if it does not know the file's type.
        if head != label:
            outline["label"] = head
    elif address := _OWN_ADDRESS.search(url):
        if chat is None:
            raise FileUnavailable
        data = (await chat.chats.file(chat.owner, chat.id, address[1])).data or b""
    elif url.startswith(("https://", "http://")) and media_type in _FOR_MODELS:
        return outline, File(media_type, url=url, name=name)
    else:
        raise InvalidMessage("a file's url must hold its data, or be an image's or a PDF's address")
    return outline, _by_its_bytes(data, media_type, name)


def _by_its_bytes(data: bytes, label: str, name: str | None) -> Text | File:
    """Decide a file's type from its bytes.

    Browsers label a file by its extension, so a CSV may be labelled as Excel and a `.ts` as video.
    """
    found = guessed_type(data)
    found = found and _USUAL_SPELLING.get(found, found)
    may_be_text = label.startswith("text/") or not {found, label}.intersection(_FOR_MODELS)
    if may_be_text and b"\0" not in data:
        with suppress(UnicodeDecodeError):
            return Text(data.decode())
    if (found or label) in _FOR_MODELS:
        return File(found or label, base64.b64encode(data).decode(), name=name)
    raise InvalidMessage("a file must be a GIF, JPEG, PNG or WebP image, a PDF, or text in UTF-8")


def _decoded(url: str) -> tuple[str, bytes]:
    head, _, encoded = url.removeprefix("data:").partition(";base64,")
    if encoded and len(head) <= _LONGEST_LABEL:
        with suppress(ValueError):
            return head, base64.b64decode(encoded, validate=True)
    raise InvalidMessage("a file's data must be in base64, and must not be empty")


def _stored_form(content: list[Text | File]) -> Json:
    if len(content) == 1 and isinstance(content[0], Text):
        return {"role": "user", "content": content[0].text}
    # Chat's form has no place for a PDF's address.
    links_a_pdf = any(isinstance(p, File) and p.url and p.media_type == _PDF for p in content)
    return {
        "role": "user",
        "content": [*map(_for_responses if links_a_pdf else _for_chat, content)],
    }


def _for_chat(piece: Text | File) -> Json:
    if isinstance(piece, Text):
        return {"type": "text", "text": piece.text}
    if piece.media_type != _PDF:
        return {"type": "image_url", "image_url": {"url": piece.as_url()}}
    file = {"filename": piece.name or "document.pdf", "file_data": piece.as_url()}
    return {"type": "file", "file": file}


def _for_responses(piece: Text | File) -> Json:
    if isinstance(piece, Text):
        return {"type": "input_text", "text": piece.text}
    if piece.media_type != _PDF:
        return {"type": "input_image", "image_url": piece.as_url(), "detail": "auto"}
    if piece.url:
        return {"type": "input_file", "file_url": piece.url}
    return {"type": "input_file", **_for_chat(piece)["file"]}


def _size_of(value: Text | File | Json) -> int:
    if isinstance(value, File):
        return len(value.base64) * 3 // 4 if value.base64 else len(value.url or "")
    text = value.text if isinstance(value, Text) else json.dumps(value, ensure_ascii=False)
    return len(text.encode(errors="replace"))


def _string(part: Json, field: str) -> str:
    value = part.get(field)
    if not isinstance(value, str):
        raise InvalidMessage(f"a part's {field} must be a string")
    return value
