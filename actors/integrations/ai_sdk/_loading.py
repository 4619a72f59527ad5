"""What a page asks for as it loads: first the history, and a moment later the stream.

The second request does not say what the first returned, and a reply may save or end between them.
Three rules make each message show exactly once:

1. The stream has only the answer, so `history` waits until a running reply has saved its question.
2. `history` leaves out a running reply's answer, and `resume` replays it even once it has ended.
3. An answer has the same id in both, so a page that has it already replaces it with the replay.
"""

import math
from contextlib import aclosing
from typing import Any

import anyio
from starlette.responses import Response

from actors import InvalidArgument, MessageUnavailable, Page, Supervisor
from actors.integrations._pages.chat import Chat, Exchange, Json, PageMessage
from actors.integrations._pages.loading import (
    PATIENCE_SECONDS,
    metadata_of,
    newest_retold,
    retold,
    running_reply,
)
from actors.integrations._pages.visibility import USUAL, Visibility
from actors.integrations.ai_sdk._response import UIMessageStream, nothing_to_resume, replayed
from actors.integrations.ai_sdk._ui_messages import answer_message, question_message

_LONGEST_PAGE = 1000


async def history(
    chats: Supervisor,
    owner: str,
    name: str,
    *,
    show: Visibility = USUAL,
    files_at: str | None = None,
) -> list[dict[str, Any]]:
    """Return the chat's current branch as UI messages, to pass to `useChat` as `messages`.

    The answer of a running reply is left out, for `resume` to stream. A chat that does not exist
    has no messages. With `files_at`, which must end in "/files", an inline file's URL is
    `{files_at}/{file id}` instead of a data URL.
    """
    return list((await _page(chats, owner, name, math.inf, None, show, files_at)).items)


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
    """Return the last `limit` messages of `history`, or those before `cursor`.

    A page has one extra message if it would otherwise separate a question from its answer. Its
    `next_cursor` leads to the earlier messages. Raises `InvalidArgument` for a bad limit or cursor.
    """
    if type(limit) is not int or not 1 <= limit <= _LONGEST_PAGE:
        raise InvalidArgument(f"limit must be a whole number from 1 to {_LONGEST_PAGE}")
    return await page_within(None, chats, owner, name, limit, cursor, show, files_at)


async def page_within(
    most_bytes: int | None,
    chats: Supervisor,
    owner: str,
    name: str,
    limit: int,
    cursor: str | None,
    show: Visibility,
    files_at: str | None,
) -> Page[Json]:
    """As `history_page`, but the page also ends before the exchange that would take its stored
    messages past `most_bytes`. Its first exchange always fits."""
    try:
        return await _page(chats, owner, name, limit, cursor, show, files_at, most_bytes)
    except MessageUnavailable:
        raise InvalidArgument("the cursor is not one of this chat's") from None


async def _page(
    chats: Supervisor,
    owner: str,
    name: str,
    limit: float,
    cursor: str | None,
    show: Visibility,
    files_at: str | None,
    most_bytes: int | None = None,
) -> Page[Json]:
    if files_at is not None and not files_at.endswith("/files"):
        raise ValueError('files_at must end in "/files", by which send knows an address again')
    chat = await Chat.named(chats, owner, name)
    if chat is None:
        return Page((), None)
    running = await running_reply(chat) if cursor is None else None
    newest_first: list[Json | None] = []
    next_cursor, is_newest, size = None, cursor is None, 0
    async with aclosing(chat.exchanges(cursor, files=files_at is None)) as exchanges:
        async for exchange in exchanges:
            is_full = len(newest_first) >= limit
            if most_bytes is not None and not is_full:
                size += exchange.size
                is_full = bool(newest_first) and size > most_bytes
            if is_full and exchange.sides:
                next_cursor = exchange.sides[-1].messages[-1].id
                break
            if running and exchange.reply_id == running.id:
                newest_first.clear()
            elif answer := exchange.answer:
                if is_newest:
                    told = await newest_retold(chat, answer, show, files_at)
                else:
                    told = retold(answer, show, files_at)
                newest_first.append(answer_message(answer, told, show))
            if exchange.question:
                newest_first.append(question_message(exchange.question, show, files_at))
            is_newest = False
    return Page(tuple(filter(None, reversed(newest_first))), next_cursor)


async def resume(chats: Supervisor, owner: str, name: str, *, show: Visibility = USUAL) -> Response:
    """Serve `GET {api}/{id}/stream`, which replays the last answer from its start.

    The answer is replayed if its reply is running or ended in the last two minutes, or if it waits
    for the browser to run a tool. Otherwise the response is a 204.
    """
    chat = await Chat.named(chats, owner, name)
    if chat is None:
        return nothing_to_resume()
    if running := await running_reply(chat):
        return UIMessageStream(chat, running, show, is_replay=True)

    exchange = await chat.newest()
    is_recent, failure = await _how_it_ended(chat, exchange)
    if not (answer := exchange.answer):
        return replayed("", (), {}, failure) if failure else nothing_to_resume()
    if any(message.files for message in answer.messages):
        answer = (await chat.around(answer.stored_id, files=True)).answer or answer
    chunks, narrator = await newest_retold(chat, answer, show)
    # The client runs a tool only when its call arrives in a stream, and not from the history.
    if is_recent or "output" in narrator.waiting().values():
        return replayed(answer.id, chunks, metadata_of(answer, show), failure)
    return nothing_to_resume()


async def _how_it_ended(chat: Chat, exchange: Exchange) -> tuple[bool, Json | None]:
    """Return whether to replay the exchange's answer, and the failure to show with it.

    A replay is needed if `history` may have left the answer out for a reply that has since ended.
    """
    if (reply := await chat.reply_to(exchange)) is None:
        return False, None
    with anyio.move_on_after(PATIENCE_SECONDS):
        ending = await reply.wait(files=False)
        saved = [m.id for m in ending.messages if m.role in ("assistant", "tool")]
        if exchange.answer is None:
            return True, reply.failure
        if not saved:  # such as a regenerate that failed, and so left the answer as it was
            return True, None
        if exchange.answer.messages[-1].id == saved[-1]:
            return True, reply.failure
    return False, None


async def export(
    chats: Supervisor, owner: str, name: str, *, show: Visibility = USUAL
) -> dict[str, Any]:
    """Export all that a client may see of the chat.

    The result has the UI `messages` of every branch, oldest first, and `current`, the id of the
    last message on the current branch. Each message has its stored id, a `parent_id` and
    `created_at`.
    """
    found: dict[str, tuple[int, Json]] = {}
    current = None
    if chat := await Chat.named(chats, owner, name):
        async for exchange, before in chat.every_exchange(files=True):
            parent = before.sides[-1].stored_id if before and before.sides else None
            for side in exchange.sides:
                created = side.entries[0].created_at.isoformat()
                place = {"id": side.stored_id, "parent_id": parent, "created_at": created}
                found[side.stored_id] = side.entries[0].position, _exported(side, show) | place
                parent = side.stored_id
            current = current or parent
    in_order = sorted(found.values(), key=lambda pair: pair[0])
    return {"messages": [message for _, message in in_order], "current": current}


def _exported(side: PageMessage, show: Visibility) -> Json:
    if side.first.role == "user":
        return question_message(side, show, None)
    return answer_message(side, retold(side, show), show) or {"role": "assistant", "parts": []}
