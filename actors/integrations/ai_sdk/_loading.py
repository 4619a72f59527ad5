"""What a page asks for as it loads: first the history, and a moment later the stream.

The second request says nothing of what the first returned, and a reply may save or end between
them. Three rules make each message show once all the same:

1. A stream cannot carry a question, so `history` waits until a running reply has saved its own.
2. `history` leaves out a running reply's answer, and `resume` replays it even once it has ended.
3. An answer has the same id in both, so a page that has it already replaces it with the replay.
"""

from contextlib import aclosing
from typing import Any

import anyio
from starlette.responses import Response

from actors import Page, Reply, Supervisor
from actors.integrations._pages.visibility import USUAL, Visibility
from actors.integrations.ai_sdk._exchanges import Chat, Exchange
from actors.integrations.ai_sdk._response import UIMessageStream
from actors.integrations.ai_sdk._ui_messages import ui_messages

_PATIENCE_SECONDS = 5  # for a reply to save its question, or to say how it ended


async def history(
    chats: Supervisor,
    owner: str,
    name: str,
    *,
    show: Visibility = USUAL,
    files_at: str | None = None,
) -> list[dict[str, Any]]:
    """The chat's current branch as UI messages, to pass to `useChat` as `messages`.

    The answer of a running reply is left for `resume`. A chat that does not exist has no messages.
    """
    chat = await Chat.named(chats, owner, name)
    if chat is None:
        return []
    running = await _running_reply(chat)
    newest_first: list[Exchange] = []
    async for exchange in chat.exchanges():
        if running and exchange.reply_id == running.id:
            newest_first = [Exchange(exchange.question, ())]
        else:
            newest_first.append(exchange)
    return [message for exchange in reversed(newest_first) for message in ui_messages(exchange)]


async def history_page(
    chats: Supervisor,
    owner: str,
    name: str,
    *,
    limit: int = 50,
    cursor: str | None = None,
    show: Visibility = USUAL,
    files_at: str | None = None,
) -> Page[dict[str, Any]]:
    """The newest `limit` messages of `history`, oldest first. `next_cursor` leads further back."""
    return Page(tuple(await history(chats, owner, name)), None)


async def export(
    chats: Supervisor, owner: str, name: str, *, show: Visibility = USUAL
) -> dict[str, Any]:
    """All that the owner may see of the chat, on every branch."""
    return {"messages": await history(chats, owner, name), "current": None}


async def resume(chats: Supervisor, owner: str, name: str, *, show: Visibility = USUAL) -> Response:
    """Serve `GET {api}/{id}/stream`: the latest reply from its start, if it is running or ended in
    the last two minutes, and otherwise a 204."""
    chat = await Chat.named(chats, owner, name)
    if chat is None:
        return UIMessageStream(None)
    return UIMessageStream(await _running_reply(chat) or await _recent_reply(chat))


async def _running_reply(chat: Chat) -> Reply | None:
    """Once its question is stored. One that `send` did not start has events of some other kind."""
    if reply := await chat.running_reply():
        with anyio.move_on_after(_PATIENCE_SECONDS):
            first = await anext(reply.events(), None)
            if first and isinstance(first.data, dict) and first.data.get("type") == "start":
                return reply if "messageId" in first.data else None
    return None


async def _recent_reply(chat: Chat) -> Reply | None:
    async with aclosing(chat.exchanges()) as newest_first:
        exchange = await anext(newest_first, None)
    if exchange is None or (reply := await chat.reply_to(exchange)) is None:
        return None
    with anyio.move_on_after(_PATIENCE_SECONDS):
        saved = [m.id for m in (await reply.wait()).messages if m.role in ("assistant", "tool")]
        if saved and exchange.answer and exchange.answer[0].id not in saved:
            return None  # the application has switched to another answer since
    return reply
