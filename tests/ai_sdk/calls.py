"""Calls the integration as a route would, in the test's own process."""

import json

import anyio
from starlette.requests import Request

from actors.integrations import ai_sdk
from tests.ai_sdk.pages import shown
from tests.support import PATIENCE


def question(text, id="q1"):
    return {"id": id, "role": "user", "parts": [{"type": "text", "text": text}]}


def sent(*messages, **fields):
    return {"id": "chat", "messages": list(messages), "trigger": "submit-message"} | fields


def edited(*messages):
    return sent(*messages, messageId=messages[-1]["id"])


def regenerated(*messages, **fields):
    return sent(*messages, trigger="regenerate-message", **fields)


def request_of(body, content_type=b"application/json"):
    async def receive():
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return {"type": "http.request", "body": data}

    return Request({"type": "http", "headers": [(b"content-type", content_type)]}, receive)


async def post(chats, body, answer, **options):
    with anyio.fail_after(PATIENCE):
        return await ai_sdk.send(chats, "ann", request_of(body), answer, **options)


async def body_of(response):
    body = bytearray()

    async def send(message):
        body.extend(message.get("body", b""))

    with anyio.fail_after(PATIENCE):
        await response({"type": "http"}, anyio.sleep_forever, send)
    return body.decode("ascii")


async def chunks_of(response):
    """None for a 204."""
    body = await body_of(response)
    if response.status_code == 204:
        return None
    assert response.headers["x-vercel-ai-ui-message-stream"] == "v1"
    *frames, done, rest = body.split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    return [json.loads(frame.removeprefix("data: ")) for frame in frames]


def text_in(chunks):
    return "".join(chunk["delta"] for chunk in chunks if chunk["type"] == "text-delta")


async def ask(chats, body, answer, **options):
    return text_in(await chunks_of(await post(chats, body, answer, **options)))


async def history(chats):
    return shown(await ai_sdk.history(chats, "ann", "chat"))


def yielding(*items):
    async def answer(turn):
        for item in items:
            if isinstance(item, Exception):
                raise item
            yield item

    return answer


class Numbered:
    """Answers "A1", "A2" and so on, and while held waits after the "A"."""

    def __init__(self):
        self.calls, self.waiting, self._released = 0, False, None

    def hold(self):
        self._released = anyio.Event()

    def release(self):
        self._released.set()

    async def __call__(self, turn):
        number = self.calls = self.calls + 1
        yield "A"
        if self._released and not self._released.is_set():
            self.waiting = True
            await self._released.wait()
        yield str(number)
