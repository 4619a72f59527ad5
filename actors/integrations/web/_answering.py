"""Runs the application's `answer`, and records what a page will ask about later.

A reply is forgotten two minutes after its end, so the cause of a failure is kept in its question's
metadata. There it stays with the question's branch, and is erased when the question is redacted or
cleared.
"""

import inspect
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager

import anyio

from actors import ActorsError, ConversationUnavailable, Message, Supervisor, Turn, TurnAborted
from actors.integrations._pages.chat import Chat, Json, notes_on
from actors.integrations.web._call import Answer
from actors.integrations.web._titles import retitle

_FAILURE = "failed_reply"  # in a question's metadata
_NOTING_SECONDS = 2


async def answering(chats: Supervisor, answer: Answer, turn: Turn) -> AsyncGenerator[object, None]:
    """Update the title, run `answer`, and record any failure. The question is already saved."""
    chat = Chat(chats, turn.owner, turn.conversation_id)
    question = next((m for m in reversed(turn.messages) if m.role == "user"), None)
    with _logging_failure(chat):
        await retitle(chat, turn.metadata)
    if question and _FAILURE in question.metadata:
        await _note(chat, question, None)
    try:
        if inspect.isawaitable(answered := answer(turn)):
            await answered
        else:
            async with aclosing(answered) as items:
                async for item in items:
                    yield item
    except BaseException as error:
        if question and (cause := _cause(turn, error)):
            await _note(chat, question, ActorsError.describe(cause))
        raise


async def last_failure(chat: Chat) -> Json | None:
    """The error of the latest attempt to answer the newest question, as its stream gave it."""
    question = (await chat.newest()).question
    return (notes_on(question.first, _FAILURE) or None) if question else None


def _cause(turn: Turn, error: BaseException) -> Exception | None:
    """The error to record for a failed answer, or None if the user ended the reply."""
    try:
        # The answer saw only a cancellation. Reading from a revoked turn raises the reason.
        _ = turn.summary
    except TurnAborted as aborted:
        return None if aborted.reason == "stopped" else aborted
    except ConversationUnavailable:
        return None
    return error if isinstance(error, Exception) else None


async def _note(chat: Chat, question: Message, failure: Json | None) -> None:
    with anyio.move_on_after(_NOTING_SECONDS, shield=True), _logging_failure(chat):
        changes = {_FAILURE: failure}
        await chat.chats.update_metadata(chat.owner, chat.id, changes, message_id=question.id)


@contextmanager
def _logging_failure(chat: Chat) -> Iterator[None]:
    """Log a failure to write metadata, which must not fail the answer or hide its own error."""
    try:
        yield
    except (ConversationUnavailable, TurnAborted):
        pass  # the turn has ended, and its reply says so
    except ActorsError as error:
        chat.chats.log_failure("note_failed", error, conversation_id=chat.id)
