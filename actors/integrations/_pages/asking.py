"""Turns a question into a reply: a send, an edit, a regenerate, or a retry of one of them.

A client's request does not reliably say which of these it is, and usually has no idempotency key.
So the meaning is worked out from what is stored:

    the question's id is new                  add the question, on the page's own branch
    it is stored with other content           add it instead of the stored one
    it is stored and answered                 answer instead of that answer
    it is stored, last, and has no answer     answer it

A retry is recognised in one of two ways. Until the original request has been recorded in the
question's metadata, both requests read the same history, and so derive the same key. After that,
the metadata says which request began which reply.
"""

import hashlib
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import pairwise

import anyio

from actors import (
    AlreadyCommitted,
    InvalidMessage,
    Message,
    MessageUnavailable,
    Reply,
    Supervisor,
    Turn,
)
from actors.integrations._pages.chat import ASKED, Chat, Exchange, PageMessage, notes_on
from actors.integrations._pages.header import Header
from actors.integrations._pages.questions import from_ui, gist, has_files, without_files
from actors.integrations._pages.recording import Answer, Recording
from actors.integrations._pages.request import Asked, Seen, text_in
from actors.integrations._pages.visibility import Visibility
from actors.integrations._pages.whereabouts import find_question, last_answer

_ENDING_SECONDS = 2  # How long to wait for a reply that has left its turn to report how it ended.


@dataclass(frozen=True)
class Options:
    """What an application gives `ai_sdk.send` or `ag_ui.run`."""

    answer: Answer
    show: Visibility
    timeout: timedelta | float | None
    max_size: int
    max_text: int | None
    files: bool
    key: str | None = None


async def ask(chats: Supervisor, owner: str, asked: Asked, options: Options) -> tuple[Chat, Reply]:
    most = options.max_text
    if most is not None and len(text_in(asked.question.get("parts"))) > most:
        raise InvalidMessage(f"the question is over {most:,} characters")
    chat = await Chat.named(chats, owner, asked.name)
    question = await from_ui(asked.question, chat, files=options.files, max_size=options.max_size)
    chat = chat or Chat(chats, owner, await chats.get_or_create(owner, asked.name))
    return chat, await _Asking(chat, asked, question, options).reply()


def digest(*values: object) -> str:
    return hashlib.blake2b(json.dumps(values, sort_keys=True).encode(), digest_size=12).hexdigest()


@dataclass(frozen=True)
class _Plan:
    key: str
    instead_of: str | None = None
    after: str | None = None
    # The stored question, if it is answered again and not added again.
    kept_question: PageMessage | None = None


class _Asking:
    """Works out what one request means, and starts or finds its reply."""

    def __init__(self, chat: Chat, asked: Asked, question: Message, options: Options) -> None:
        self._chat, self._asked, self._question, self._options = chat, asked, question, options
        self._gist = gist(question)
        self._digest = digest(asked.means, self._gist, asked.key)

    async def reply(self) -> Reply:
        chat, options = self._chat, self._options
        newest = await chat.newest()
        anchor = await self._anchor(newest)
        stored = await self._stored_question(newest, anchor)
        if stored is None:
            plan = _Plan(digest(self._asked.question_id), after=await self._last_seen(anchor))
        else:
            running = await chat.chats.follow(chat.owner, chat.id)
            is_newest = stored.question_id == newest.question_id
            if is_newest and (original := await self._original_reply(stored, running)):
                return original
            plan = self._plan(stored, is_quiet=is_newest and running is None)
        return await chat.chats.start(
            chat.owner,
            chat.id,
            partial(self._run, plan),
            key=options.key or plan.key,
            instead_of=plan.instead_of,
            after=plan.after,
            if_busy="stop",  # a client's own `stop()` only drops the connection
            timeout=options.timeout,
        )

    async def _anchor(self, newest: Exchange) -> Exchange | None:
        earlier = self._asked.earlier
        if earlier and newest.answer and earlier[-1].id == newest.answer.id:
            return newest  # most requests continue from the newest answer
        return await last_answer(self._chat, earlier)

    async def _stored_question(self, newest: Exchange, anchor: Exchange | None) -> Exchange | None:
        asked = self._asked
        # If this is a late retry of an older question, its key will catch that.
        if asked.means == "send" or anchor is newest:
            return newest if newest.question and newest.question.id == asked.question_id else None
        wanted = Seen(asked.question_id, "user", text_in(asked.question["parts"]))
        follows = asked.means != "any" and not self._unanswered_on_the_page()
        if found := await find_question(self._chat, wanted, anchor, follows_anchor=follows):
            return found
        # The question is not stored, perhaps because its first request was refused, so it is
        # treated as new. That is safe only if the page's previous question is the newest stored
        # one. Otherwise adding it at the end would keep messages that the page has dropped.
        questions = [seen.id for seen in asked.earlier if seen.role == "user"]
        newest_id = [newest.question.id] if newest.question else []
        if asked.means != "any" and questions[-1:] != newest_id:
            raise MessageUnavailable
        return None

    def _unanswered_on_the_page(self) -> Seen | None:
        earlier = self._asked.earlier
        return earlier[-1] if earlier and earlier[-1].role == "user" else None

    async def _last_seen(self, anchor: Exchange | None) -> str | None:
        """The stored id of the last message that the page has."""
        last = self._unanswered_on_the_page()
        if last and (found := await find_question(self._chat, last, anchor, follows_anchor=False)):
            return found.question_id
        return anchor.answer.stored_id if anchor and anchor.answer else None

    async def _original_reply(self, stored: Exchange, running: Reply | None) -> Reply | None:
        """Return the reply that this same request began before, or None to start a new one."""
        asked = self._asked
        if stored.notes.get("request") != self._digest:
            return None
        if running and running.id == stored.reply_id:
            return running
        if asked.means == "regenerate":  # a second click on the button posts the same bytes
            return None
        if reply := await self._chat.reply_to(stored):
            with anyio.move_on_after(_ENDING_SECONDS):
                if (await reply.wait(files=False)).outcome != "completed":
                    return None
            return reply
        if asked.means != "edit" and stored.answer and not stored.answer.is_interrupted:
            raise AlreadyCommitted
        return None

    def _plan(self, stored: Exchange, is_quiet: bool) -> _Plan:
        question = stored.question
        assert question is not None
        key = digest(self._digest, question.stored_id, stored.reply_id)
        # A page that loaded before a redaction must not bring the text back by regenerating.
        is_erased = question.is_redacted and self._asked.means == "regenerate"
        if is_erased or gist(question.first) == self._gist:
            if stored.answer:
                return _Plan(key, instead_of=stored.answer.stored_id, kept_question=question)
            if is_quiet:
                return _Plan(key, after=question.stored_id, kept_question=question)
        # Replace the question itself, so that any answer that arrives late stays on the old branch.
        return _Plan(key, instead_of=question.stored_id)

    async def _run(self, plan: _Plan, turn: Turn) -> AsyncGenerator[object, None]:
        """The body of the reply: save the question, send the header, and run the answer."""
        own = {"reply": turn.reply_id, "request": self._digest}
        if kept := plan.kept_question:
            question_id, notes = kept.stored_id, notes_on(kept.first, ASKED) | own
            notes["id"] = self._asked.question_id
            await self._chat.annotate(kept, {ASKED: notes, "interrupted": None})
        else:
            _forget_unanswered_files(turn)
            notes = notes_on(self._question, ASKED) | own
            turn.add(Message.of(self._question, metadata={ASKED: notes}))
            await turn.save()
            question_id = str(turn.saved[-1].id)

        replaces = kept is not None and plan.instead_of is not None
        yield Header(turn.next_id, question_id, replaces).as_event()
        recording = Recording(turn, self._options.show, replaces_an_answer=replaces)
        async with aclosing(recording.run(self._options.answer)) as items:
            async for item in items:
                yield item


def _forget_unanswered_files(turn: Turn) -> None:
    """Remove the files of unanswered questions from the window. The transcript keeps them.

    A file that the provider refuses would otherwise make every later request fail too.
    """
    messages = list(turn.messages)
    indexes = [i for i, m in enumerate(messages) if m.role != "system" and not _is_empty_answer(m)]
    unanswered = [
        index
        for index, following in pairwise([*indexes, None])
        if index is not None
        and messages[index].role == "user"
        and (following is None or messages[following].role == "user")
        and has_files(messages[index])
    ]
    for index in unanswered:
        messages[index] = without_files(messages[index])
    if unanswered:
        turn.replace(messages, summary="keep")


def _is_empty_answer(message: Message) -> bool:
    return message.role == "assistant" and message.format is None and not message.text
