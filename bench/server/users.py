"""What a page sends and reads, in each of two protocols.

An HTTP library would spend more on each chunk than the servers do, on the cores that they share.
"""

import asyncio
import json
from typing import Any
from uuid import uuid4

from bench.work import WINDOW, full_window, question

_LAST_CHUNK = b"\r\n0\r\n\r\n"


class Connection:
    """It stays open between requests, as a browser's does."""

    def __init__(self, user: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter):
        self._user, self._reader, self._writer = user, reader, writer

    async def post(self, body: object) -> list[Any]:
        """The data of each event in the response."""
        content = json.dumps(body)
        self._writer.write(
            f"POST /api/chat HTTP/1.1\r\nhost: 127.0.0.1\r\nx-user: {self._user}\r\n"
            f"content-type: application/json\r\ncontent-length: {len(content)}\r\n\r\n"
            f"{content}".encode()
        )
        if b" 200 " not in (status := await self._reader.readline()):
            raise RuntimeError(f"the server answered {status!r}")
        lines = (await self._reader.readuntil(_LAST_CHUNK)).decode().splitlines()
        data = [line.removeprefix("data: ") for line in lines if line.startswith("data: ")]
        return [json.loads(each) for each in data if each != "[DONE]"]


class EventsPage:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def ask(self) -> str:
        events = await self._connection.post({"text": question()})
        return "".join(event for event in events if isinstance(event, str))


class UseChatPage:
    """Like the AI SDK's `useChat`, it posts the messages that it shows with each question."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._shown = [_ui_message(uuid4().hex, m["role"], m["content"]) for m in full_window()]

    async def ask(self) -> str:
        self._shown = [*self._shown[-WINDOW:], _ui_message(uuid4().hex, "user", question())]
        body = {"id": "chat", "trigger": "submit-message", "messages": self._shown}
        start, *chunks = await self._connection.post(body)
        text = "".join(chunk["delta"] for chunk in chunks if chunk["type"] == "text-delta")
        self._shown.append(_ui_message(start["messageId"], "assistant", text))
        return text


def _ui_message(id: str, role: str, text: str) -> dict[str, object]:
    return {"id": id, "role": role, "parts": [{"type": "text", "text": text}]}
