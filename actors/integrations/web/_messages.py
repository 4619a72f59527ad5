"""The routes that read a chat's messages, and those behind a message's buttons."""

from urllib.parse import urlencode

import anyio
from starlette.responses import JSONResponse, Response

from actors import ConversationBusy, ConversationInfo, InvalidArgument, Page
from actors.integrations._pages.chat import CLIENT, Json, notes_on
from actors.integrations.ai_sdk._loading import page_within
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
    return await page_within(
        _MOST_BYTES,
        call.chats,
        call.owner,
        str(info.name),
        limit=call.limit(usual_limit),
        cursor=call.cursor,
        show=call.options.show,
        files_at=f"{call.address(info)}/files",
    )
