"""The routes that list, find, create, rename and delete chats."""

from contextlib import suppress

from starlette.responses import JSONResponse, Response

from actors import ConversationInfo, ConversationUnavailable, InvalidArgument, MessageUnavailable
from actors.integrations._pages.chat import CLIENT, Chat, Json
from actors.integrations.web._answering import last_failure
from actors.integrations.web._call import Call, text_in
from actors.integrations.web._titles import TITLE, title_of

_LONGEST_TITLE = 200


async def listing(call: Call) -> Response:
    page = await call.chats.conversations(call.owner, limit=call.limit(50), cursor=call.cursor)
    items = [described(call, info) for info in page.items if info.name is not None]
    return JSONResponse({"items": items, "next_cursor": page.next_cursor})


async def info(call: Call, name: str) -> Response:
    info = await call.info(name)
    failure = await last_failure(Chat(call.chats, call.owner, info.id))
    return JSONResponse(described(call, info) | {"failure": failure})


async def create(call: Call, name: str) -> Response:
    if (info := await call.find(name)) is not None:
        return JSONResponse(described(call, info))
    id = await call.chats.get_or_create(call.owner, name)
    return JSONResponse(described(call, await call.chats.info(call.owner, id)), 201)


async def update(call: Call, name: str) -> Response:
    body, changes = await call.body("title", "metadata"), Json()
    if "title" in body:
        changes[TITLE] = text_in(body, "title", _LONGEST_TITLE)
    if "metadata" in body:
        if not isinstance(body["metadata"], dict | None):
            raise InvalidArgument("metadata must be null or an object")
        changes[CLIENT] = body["metadata"]
    id = (await call.info(name)).id
    await call.chats.update_metadata(call.owner, id, changes)
    return JSONResponse(described(call, await call.chats.info(call.owner, id)))


async def delete(call: Call, name: str) -> Response:
    await call.chats.delete(call.owner, (await call.info(name)).id)
    return Response(status_code=204)


async def search(call: Call) -> Response:
    query = call.request.query_params.get("q", "")
    page = await call.chats.search(call.owner, query, limit=call.limit(20), cursor=call.cursor)
    infos: dict[str, ConversationInfo] = {}
    items: dict[str, Json] = {}  # several steps of one answer may match, and it is listed once
    for hit in page.items:
        id = hit.conversation_id
        # It may have been deleted since the search.
        with suppress(ConversationUnavailable, MessageUnavailable):
            if id not in infos:
                infos[id] = await call.chats.info(call.owner, id)
            if infos[id].name is None:
                continue
            message = await Chat(call.chats, call.owner, id).find(hit.message_id)
            found = {"message_id": message.id, "version": message.stored_id, "snippet": hit.snippet}
            items.setdefault(message.stored_id, {"chat": described(call, infos[id])} | found)
    return JSONResponse({"items": list(items.values()), "next_cursor": page.next_cursor})


def described(call: Call, info: ConversationInfo) -> Json:
    """All that a client is ever told of a conversation. Its other metadata is the server's."""
    usage = {"usage": info.usage} if call.options.show.usage else {}
    return {
        "id": info.name,
        "conversation_id": info.id,
        "title": title_of(info),
        "metadata": info.metadata.get(CLIENT, {}),
        "created_at": info.created_at.isoformat(),
        "updated_at": info.updated_at.isoformat(),
        "expires_at": info.expires_at and info.expires_at.isoformat(),
        "busy": info.busy,
        "awaiting": info.awaiting,
        **usage,
    }
