"""The route that tells what the model remembers of a chat.

A summary is made from all that the model was sent, hidden results included, and no filter can
take those out of it again. So this route is off until the application turns it on.
"""

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from actors.integrations._pages.chat import Chat
from actors.integrations.web._call import Call


async def context(call: Call, name: str) -> Response:
    if not call.options.show_context:
        raise HTTPException(404)
    chat = await call.chat(name)
    return JSONResponse(
        {
            "first_remembered": await _first_remembered(chat),
            "summary": await call.chats.summary(call.owner, chat.id),
        }
    )


async def _first_remembered(chat: Chat) -> str | None:
    """The page's id for the oldest message in the window, skipping any that `replace` made."""
    for message in await chat.chats.peek(chat.owner, chat.id):
        if message.role != "system" and (found := await chat.holding(str(message.id))):
            return found.id
    return None
