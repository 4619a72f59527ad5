"""Turns a request into a reply: a send, an edit, a regenerate, or a retry of one of them.

The client does not say which it means, and sends no key. It is told from what is stored:

    the question's id is new                  add the question
    it is stored with other content           add it instead of the stored one
    it is stored and has no answer            the same, so that a late answer is left behind too
    it is stored and answered                 answer instead of that answer

A retry is caught in one of two ways. Until its original has noted itself in the question's
metadata, both read the same history and so derive the same key. From then on, the note says which
request began which reply.
"""

import hashlib
import inspect
import json
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import anyio
from starlette.requests import Request
from starlette.responses import Response

from actors import (
    DEFAULT,
    AlreadyCommitted,
    InvalidMessage,
    Message,
    MessageUnavailable,
    Reply,
    Supervisor,
    Turn,
)
from actors.integrations._pages.visibility import USUAL, Visibility
from actors.integrations.ai_sdk._chunks import checked
from actors.integrations.ai_sdk._exchanges import Chat, Exchange, answer_id
from actors.integrations.ai_sdk._questions import KEY, from_ui, notes_on
from actors.integrations.ai_sdk._request import Posted, read_request
from actors.integrations.ai_sdk._response import UIMessageStream
from actors.integrations.ai_sdk._ui_messages import question_parts

Answer = Callable[[Turn], AsyncGenerator[object, None] | Awaitable[object]]

_ENDING_SECONDS = 2  # for a reply that has let go of its turn to say how it ended


async def send(
    chats: Supervisor,
    owner: str,
    request: Request,
    answer: Answer,
    *,
    show: Visibility = USUAL,
    key: str | None = None,
    timeout: timedelta | float | None = DEFAULT,
    max_size: int = 10 * 2**20,
    files: bool = True,
) -> Response:
    """Serve `POST {api}`: save the question, and stream `answer(turn)` as a reply.

    `answer` yields text, which becomes the assistant's message, and the AI SDK's chunks, which are
    only shown. It may also be a plain coroutine function that relays a model. A reply that is
    still running is stopped first. `max_size` bounds the question, as JSON and with its files.
    `key` and `timeout` are those of `Supervisor.start`.

    Raises as `start` does, `InvalidArgument` or `InvalidMessage` for a bad request, and
    `MessageUnavailable` if the question to edit or to answer again is not stored.
    """
    posted = await read_request(request)
    question = from_ui(posted.question, files=files)
    if len(json.dumps([question.to_dict(), question.metadata], ensure_ascii=False)) > max_size:
        raise InvalidMessage(f"the question is larger than {max_size} characters")

    chat = Chat(chats, owner, await chats.get_or_create(owner, posted.name))
    asking = _Asking(chat, posted, question, key)
    stored, is_newest = await asking.find_question()
    if stored and is_newest and (original := await asking.original_reply(stored)):
        return UIMessageStream(original)

    plan = asking.plan(stored)
    reply = await chats.start(
        owner,
        chat.id,
        partial(asking.run, plan, answer),
        key=key or plan.key,  # an empty header is no key
        instead_of=plan.instead_of,
        if_busy="stop",  # the client's own `stop()` only drops the connection
        timeout=timeout,
    )
    return UIMessageStream(reply)


async def stop(chats: Supervisor, owner: str, name: str) -> bool:
    """Stop the chat's running reply, in whichever worker, and return whether there was one."""
    chat = await Chat.named(chats, owner, name)
    return chat is not None and await chats.stop(owner, chat.id)


@dataclass(frozen=True)
class _Plan:
    key: str
    instead_of: str | None = None
    kept_question: Message | None = None  # the stored one, if only its answer is replaced


class _Asking:
    """One request, on its way to a reply."""

    def __init__(self, chat: Chat, posted: Posted, question: Message, key: str | None) -> None:
        self._chat, self._posted, self._question = chat, posted, question
        self._parts = question_parts(question)
        self._digest = _digest(posted.regenerates, posted.names_a_message, self._parts, key or None)

    async def find_question(self) -> tuple[Exchange | None, bool]:
        """The stored exchange with this question's id, and whether it is the newest."""
        posted, newest = self._posted, None
        async with aclosing(self._chat.exchanges()) as exchanges:
            async for exchange in exchanges:
                newest = newest or exchange
                if exchange.question and exchange.id == posted.question_id:
                    return exchange, exchange is newest
                if posted.is_plain_send:  # its key will tell if it is a very late retry
                    break
        # Its first request may have been refused. But if it belongs further back, to add it at
        # the end would keep what the page has dropped.
        newest_id = newest.id if newest and newest.question else None
        if posted.names_a_message and posted.previous_question_id != newest_id:
            raise MessageUnavailable
        return None, False

    async def original_reply(self, stored: Exchange) -> Reply | None:
        """The reply that this very request began, unless the user wants another."""
        if stored.notes.get("request") != self._digest:
            return None
        running = await self._chat.running_reply()
        if running and running.id == stored.reply_id:
            return running
        if self._posted.regenerates:  # a second click on the button posts the same bytes
            return None
        if reply := await self._chat.reply_to(stored):
            with anyio.move_on_after(_ENDING_SECONDS):
                if (await reply.wait()).outcome != "completed":
                    return None
            return reply
        if self._posted.is_plain_send and stored.answer and not stored.is_interrupted:
            raise AlreadyCommitted
        return None

    def plan(self, stored: Exchange | None) -> _Plan:
        if stored is None or stored.question is None:
            return _Plan(_digest(self._posted.question_id))
        key = _digest(self._digest, stored.question.id, stored.reply_id)
        if stored.answer and question_parts(stored.question) == self._parts:
            return _Plan(key, stored.answer[0].id, kept_question=stored.question)
        return _Plan(key, stored.question.id)

    async def run(self, plan: _Plan, answer: Answer, turn: Turn) -> AsyncGenerator[object, None]:
        """The reply's body. Its first event tells a page that is loading that the question is in
        the store."""
        chat, question = self._chat, plan.kept_question or self._question
        notes = notes_on(question) | {"reply": turn.reply_id, "request": self._digest}
        if plan.kept_question:
            await chat.chats.update_metadata(
                chat.owner, chat.id, {KEY: notes}, message_id=question.id
            )
        else:
            turn.add(Message.of(question, metadata={KEY: notes}))
            await turn.save()
        yield {"type": "start", "messageId": answer_id(self._posted.question_id)}
        if inspect.isawaitable(answering := answer(turn)):
            await answering
            return
        async with aclosing(checked(answering)) as items:
            async for item in items:
                yield item


def _digest(*values: object) -> str:
    return hashlib.blake2b(json.dumps(values, sort_keys=True).encode(), digest_size=12).hexdigest()
