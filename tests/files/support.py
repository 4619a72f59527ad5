import base64
import random

from actors import Message
from tests.support.records import stored_records


def photo(seed, size=10_001):
    return b"\xff\xd8\xff\xe0" + random.Random(seed).randbytes(size - 4)


def _url(data):
    return f"data:image/jpeg;base64,{base64.b64encode(data).decode()}"


def _source(text):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": text}}


def _user(*content):
    return {"role": "user", "content": list(content)}


def _said(text="Look", kind="text"):
    return {"type": kind, "text": text}


def _opaque(wire):
    return Message.of(wire, role="user")


def _urlsafe(data):
    return base64.urlsafe_b64encode(data).decode()


# Each makes a question that says "Look", and holds the photo.
FORMS = {
    "chat": lambda data: _user(_said(), {"type": "image_url", "image_url": {"url": _url(data)}}),
    "responses": lambda data: _user(
        _said(kind="input_text"), {"type": "input_image", "image_url": _url(data), "detail": "auto"}
    ),
    "anthropic": lambda data: _user(_said(), _source(base64.b64encode(data).decode())),
    "in lines": lambda data: _user(_said(), _source(base64.encodebytes(data).decode())),
    "unpadded": lambda data: _user(_said(), _source(_urlsafe(data).rstrip("="))),
    "gemini": lambda data: {
        "role": "user",
        "parts": [{"text": "Look"}, {"inlineData": {"mimeType": "image/jpeg", "data": data}}],
    },
    "pydantic ai": lambda data: _opaque(
        {
            "kind": "request",
            "parts": [
                {
                    "part_kind": "user-prompt",
                    "content": [
                        "Look",
                        {"kind": "binary", "media_type": "image/jpeg", "data": _urlsafe(data)},
                    ],
                }
            ],
        }
    ),
    "langchain": lambda data: _opaque(
        {
            "type": "human",
            "content": [
                _said(),
                {
                    "type": "image",
                    "mime_type": "image/jpeg",
                    "base64": base64.b64encode(data).decode(),
                },
            ],
        }
    ),
}


def showing(data, form="chat"):
    return Message.of(FORMS[form](data))


async def stored_files(place):
    records = await stored_records(place.store, place.location)
    return [body for kind, body in records if kind == "file"]


async def said(chats, cid, **options):
    return [entry.message for entry in (await chats.transcript("ann", cid, **options)).items]
