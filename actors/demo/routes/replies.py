"""Replies that outlive their request. This is the file to copy.

`start` sets a reply going and returns at once. Every page, the one that asked included, then gets
it in the same way: `view` gives the messages that come before the reply, and `events` gives the
reply from its beginning, question and all. The two never overlap, so each message shows once
wherever the save and the commit fall.
"""

from collections.abc import AsyncIterator
from contextlib import aclosing

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from actors import InvalidMessage, Message, TranscriptEntry, Turn
from actors.demo.assistant import BadAnswer, ask_model
from actors.demo.model import ModelFailure
from actors.demo.routes import conversations
from actors.demo.routes.inputs import body_of, chats, names, question_in, string
from actors.integrations.starlette import ReplyResponse


async def start(request: Request) -> Response:
    """Send `text`, edit with `text` and `instead_of`, or regenerate with `instead_of` alone.

    With neither, it answers a last question that has no answer.
    """
    body = await body_of(request)
    question = question_in(body, request) if "text" in body else None
    instead_of = string(body, "instead_of") if "instead_of" in body else None
    key = string(body, "key") if "key" in body else None
    state = request.state

    async def answer(turn: Turn) -> AsyncIterator[object]:
        if question is not None:
            yield {"question": question.text}
            # By the key, a page whose connection dropped can tell that its question arrived.
            turn.add(Message.user(question.text, metadata={"key": key} if key else None))
            conversations.suggest_title(turn, question)
            await turn.save()  # the question survives a crash
        elif not turn.messages or turn.messages[-1].role != "user":
            raise InvalidMessage("there is no question to answer")
        try:
            async with aclosing(ask_model(state.model, state.options, turn)) as pieces:
                async for piece in pieces:
                    yield piece
        except (ModelFailure, BadAnswer) as failure:
            if question is not None and instead_of is None:
                await take_back_question(turn)
            yield {"failure": str(failure)}
            raise

    reply = await chats(request).start(
        *names(request), answer, key=key, instead_of=instead_of, if_busy="reject"
    )
    return JSONResponse({"reply_id": reply.id}, 202)


async def take_back_question(turn: Turn) -> None:
    """The page returns it to the visitor, so a question that the model refuses is not sent again
    with every later one."""
    turn.rewind()
    if not turn.messages:
        turn.metadata.pop("title", None)
    await turn.save()


async def view(request: Request) -> Response:
    """What to show ahead of the running reply, or of the one named by `?reply=`."""
    # The order matters. A change after `info` shows in the next poll, and whatever the reply
    # stores after `follow` lies beyond its parent.
    info = await chats(request).info(*names(request))
    reply = await chats(request).follow(*names(request), after=request.query_params.get("reply"))
    entries = await conversations.transcript(request)
    if reply is not None:
        ids = [None, *(entry.message.id for entry in entries)]
        if reply.parent_id in ids:
            entries = entries[: ids.index(reply.parent_id)]
        else:
            reply = None  # it is on another branch
    messages = [conversations.message_json(entry) | handles(entry) for entry in entries]
    state = await conversations.memory(request, entries) | conversations.activity(info)
    return JSONResponse({"messages": messages, "reply_id": reply and reply.id} | state)


def handles(entry: TranscriptEntry) -> dict[str, object]:
    """What the page needs to edit a message, step through its versions, and know it for its own."""
    key = entry.message.metadata.get("key")
    return {"id": entry.message.id, "alternatives": entry.alternatives, "key": key}


async def events(request: Request) -> Response:
    """`Last-Event-ID` is a reply's id to read it all, or an event's to go on after that one.

    A new `EventSource` cannot set that header, so `?after=` stands in for it.
    """
    after = request.headers.get("last-event-id") or request.query_params.get("after")
    return ReplyResponse(await chats(request).follow(*names(request), after=after))


async def stop(request: Request) -> Response:
    """With `?reply=`, a late click cannot stop the reply that came next."""
    reply_id = request.query_params.get("reply")
    return JSONResponse({"stopped": await chats(request).stop(*names(request), reply_id=reply_id)})
