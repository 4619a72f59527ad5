import base64
import json
from contextlib import asynccontextmanager
from urllib.parse import quote

import httpx
from starlette.applications import Starlette
from starlette.routing import Mount

from actors.integrations.web import ChatAPI

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


async def echo(turn):
    yield f"You said {turn.messages[-1].text}"


async def by_header(request):
    return request.headers.get("x-user")


def mounted(chats, answer=echo, *, middleware=(), **options):
    api = ChatAPI(chats, answer, **{"owner": by_header} | options)
    return Starlette(routes=[Mount("/api", api)], middleware=middleware)


@asynccontextmanager
async def client_of(app, user="ann", prefix="/api", **options):
    transport, headers = httpx.ASGITransport(app, **options), {"x-user": user} if user else {}
    async with Client(transport=transport, base_url=f"http://site{prefix}", headers=headers) as web:
        yield web


def question(text, id="q1", *files):
    return {"id": id, "role": "user", "parts": [{"type": "text", "text": text}, *files]}


def upload(data, media_type, filename=None):
    url = f"data:{media_type};base64,{base64.b64encode(data).decode()}"
    return {"type": "file", "mediaType": media_type, "url": url, "filename": filename}


def text_of(message):
    return "".join(part["text"] for part in message["parts"] if part["type"] == "text")


def path(name):
    return f"/chat/{quote(name, safe='')}"


def frames(response):
    assert response.status_code == 200, response.text
    lines = [line[6:] for line in response.text.splitlines() if line.startswith("data: ")]
    return [json.loads(line) for line in lines if line != "[DONE]"]


class Client(httpx.AsyncClient):
    async def read(self, url, **params):
        response = await self.get(url, params=params or None)
        assert response.status_code == 200, response.text
        return response.json()

    async def ask(self, text, id="q1", *files, chat="trip", **fields):
        body = {"id": chat, "messages": [question(text, id, *files)], **fields}
        return frames(await self.post("/chat", json=body))

    async def edit(self, text, id="q1"):
        return await self.ask(text, id, messageId=id)

    async def texts(self, chat="trip"):
        return [text_of(message) for message in await self.read(path(chat))]

    async def title(self, chat="trip"):
        return (await self.read(f"{path(chat)}/info"))["title"]


def changing(chat, message):
    """A good request for each route that changes anything, as method, path and body."""
    one, asked = f"/chat/{chat}", {"id": "new", "role": "user", "content": "Hi"}
    return [
        ("POST", "/chat", {"id": chat, "messages": [question("Hi", "q9")]}),
        ("POST", "/ag-ui", {"threadId": chat, "runId": "r", "messages": [asked]}),
        ("PUT", "/chat/another", None),
        ("POST", f"{one}/stop", None),
        ("PATCH", one, {"title": "Mine"}),
        ("PUT", f"{one}/messages/{message}/rating", {"rating": 1}),
        ("POST", f"{one}/messages/{message}/switch", None),
        ("POST", f"{one}/messages/{message}/redact", None),
        ("DELETE", f"{one}/messages", None),
        ("DELETE", one, None),
    ]


async def everything_of(chats, owner="ann"):
    return [await chats.export(owner, info.id) for info in (await chats.conversations(owner)).items]
