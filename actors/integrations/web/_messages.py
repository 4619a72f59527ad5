"""The routes that read a chat's messages, and those behind a message's buttons."""

from contextlib import aclosing, suppress
from urllib.parse import urlencode

import anyio
from starlette.responses import JSONResponse, Response

from actors import ConversationBusy, ConversationInfo, InvalidArgument, MessageUnavailable, Page
from actors.integrations import ai_sdk
from actors.integrations._pages.chat import CLIENT, Chat, Json, notes_on
from actors.integrations.web._call import Call, text_in
from actors.integrations.web._titles import retitle

_LONGEST_COMMENT = 1000
_MOST_BYTES = 16 * 2**20  # on a page of messages
_SWITCHING_SECONDS = 2  # how long to wait for a reply that is just ending


async def history(call: Call, name: str) -> Response:
    """Return messages as the bare list that `useChat` takes. A `Link` header has the cursor."""
    if (info := await call.find(name)) is None:
        return JSONResponse([])
    page = await _read(call, info, usual_limit=200)
    response = JSONResponse(page.items)
    if page.next_cursor is not None:
        earlier = f"{call.address(info)}?{urlencode({'cursor': page.next_cursor})}"
        response.headers["link"] = f'<{earlier}>; rel="next"'
    return response


async def page(call: Call, name: str) -> Response:
    info = await call.find(name)
    page = Page[Json]((), None) if info is None else await _read(call, info, usual_limit=50)
    return JSONResponse({"items": page.items, "next_cursor": page.next_cursor})


async def clear(call: Call, name: str) -> Response:
    chat = await call.chat(name)
    await call.chats.stop(call.owner, chat.id)
    await call.chats.clear(call.owner, chat.id)
    await retitle(chat)
    return Response(status_code=204)


async def switch(call: Call, name: str, id: str) -> Response:
    """Switch branches. If a reply is running, refuse, rather than stop it or wait minutes."""
    chat = await call.chat(name)
    message = await chat.find(id)
    with anyio.move_on_after(_SWITCHING_SECONDS) as waiting:
        await call.chats.switch_branch(call.owner, chat.id, message.stored_id)
    if waiting.cancelled_caught:
        raise ConversationBusy("a reply is running")
    await retitle(chat)
    return Response(status_code=204)


async def rate(call: Call, name: str, id: str) -> Response:
    body = await call.body("rating", "comment")
    rating = body.get("rating", "missing")
    if rating is not None and not (type(rating) is int and rating in (1, -1)):
        raise InvalidArgument("rating must be 1, -1 or null")
    given = {"rating": rating, "comment": text_in(body, "comment", _LONGEST_COMMENT)}
    chat = await call.chat(name)
    message = await chat.find(id)
    if message.first.role == "user":
        raise InvalidArgument("only an answer can be rated")
    notes = notes_on(message.first, CLIENT) | given
    notes = {key: value for key, value in notes.items() if value is not None}
    await chat.annotate(message, {CLIENT: notes or None})
    return Response(status_code=204)


async def redact(call: Call, name: str, id: str) -> Response:
    """Redact a message. Any running reply is stopped first, since it may repeat the text."""
    chat = await call.chat(name)
    message = await chat.find(id)
    await call.chats.stop(call.owner, chat.id)
    await chat.redact(message.stored_id)
    await retitle(chat)
    return Response(status_code=204)


async def _read(call: Call, info: ConversationInfo, usual_limit: int) -> Page[Json]:
    chat = Chat(call.chats, call.owner, info.id)
    return await ai_sdk.history_page(
        call.chats,
        call.owner,
        str(info.name),
        limit=await _how_many_fit(chat, call.cursor, call.limit(usual_limit)),
        cursor=call.cursor,
        show=call.options.show,
        files_at=f"{call.address(info)}/files",
    )


async def _how_many_fit(chat: Chat, cursor: str | None, limit: int) -> int:
    """Lower `limit` so that the page fits `_MOST_BYTES`, as one message may hold megabytes."""
    count = size = 0
    with suppress(MessageUnavailable):  # `history_page` will report a bad cursor
        async with aclosing(chat.exchanges(cursor)) as exchanges:
            async for exchange in exchanges:
                size += exchange.size
                if count and size > _MOST_BYTES:
                    return count
                count += len(exchange.sides)
                if count >= limit:
                    break
    return limit
