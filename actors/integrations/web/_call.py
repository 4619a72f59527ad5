"""What a route is given: the request, its owner, and methods that validate its input.

No error quotes what the client sent.
"""

import json
import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from actors import ConversationInfo, ConversationUnavailable, InvalidArgument, Supervisor, Turn
from actors.integrations._pages.chat import Chat
from actors.integrations._pages.visibility import Visibility
from actors.integrations.web._origins import is_from_another_origin

Answer = Callable[[Turn], AsyncGenerator[object, None] | Awaitable[object]]

_MOST_BYTES = 16 * 2**10  # the limit for bodies that `Call.body` reads
_LONGEST_PAGE = 200


@dataclass(frozen=True)
class Options:
    answer: Answer
    show: Visibility
    show_context: bool
    timeout: timedelta | float | None
    max_size: int
    max_text: int | None
    files: bool


@dataclass(frozen=True, repr=False)
class Call:
    request: Request
    chats: Supervisor
    owner: str
    options: Options

    async def find(self, name: str) -> ConversationInfo | None:
        """The owner's chat with that name, or else with that conversation id.

        The id reaches a chat whose name no path can carry, such as "..". A conversation with no
        name is the application's own, and no route shows it.
        """
        for info in (await self.chats.conversations(self.owner, name=name, limit=1)).items:
            return info
        with suppress(ConversationUnavailable):
            info = await self.chats.info(self.owner, name)
            return None if info.name is None else info
        return None

    async def info(self, name: str) -> ConversationInfo:
        if (info := await self.find(name)) is None:
            raise ConversationUnavailable
        return info

    async def chat(self, name: str) -> Chat:
        return Chat(self.chats, self.owner, (await self.info(name)).id)

    def address(self, info: ConversationInfo) -> str:
        """The chat's URL. It is only a path, unless the page is on another origin.

        Behind a proxy this server may be wrong about its own host, so the host is left out if
        possible.
        """
        path = f"{quote(self.request.scope.get('root_path', ''))}/chat/{info.id}"
        if is_from_another_origin(self.request):
            return str(self.request.base_url.replace(path=path))
        return path

    @property
    def cursor(self) -> str | None:
        return self.request.query_params.get("cursor") or None

    def limit(self, usual: int) -> int:
        text = self.request.query_params.get("limit", str(usual))
        if not re.fullmatch("[1-9][0-9]{0,18}", text):
            raise InvalidArgument("limit must be an integer of at least 1")
        return min(int(text), _LONGEST_PAGE)

    async def body(self, *fields: str) -> dict[str, Any]:
        """Read the body, which must be a JSON object with no fields but these."""
        media_type = self.request.headers.get("content-type", "").partition(";")[0]
        if media_type.strip().lower() != "application/json":
            raise InvalidArgument("the content type must be application/json")
        received, body = await self._bytes(), None
        with suppress(ValueError, RecursionError):  # not chained, since the error holds the body
            body = json.loads(received)
        if not (isinstance(body, dict) and body.keys() <= set(fields)):
            raise InvalidArgument(f"the body must be a JSON object with only {', '.join(fields)}")
        return body

    async def _bytes(self) -> bytearray:
        received = bytearray()
        with suppress(ClientDisconnect):  # a partial body is refused as bad JSON
            async with aclosing(self.request.stream()) as pieces:
                async for piece in pieces:
                    received += piece
                    if len(received) > _MOST_BYTES:
                        raise HTTPException(413, "The body is larger than 16 KiB")
        return received


def text_in(body: dict[str, Any], field: str, longest: int) -> str | None:
    """Read a text field, stripped. Returns None if it is missing, null or blank."""
    value = body.get(field)
    if value is not None and not (isinstance(value, str) and len(value) <= longest):
        raise InvalidArgument(f"{field} must be null, or a string of at most {longest} characters")
    return (value or "").strip() or None
