"""Answers that stream in the response to their own request, and stop if the client leaves.

They suit a script, which wants one request for one answer. The page uses `replies.py`.
"""

from collections.abc import AsyncIterator
from contextlib import aclosing

from starlette.requests import Request
from starlette.responses import Response

from actors import InvalidMessage, Message, Turn
from actors.demo.assistant import Assistant
from actors.demo.routes.inputs import chats, names, question_of
from actors.demo.titles import suggest_title
from actors.integrations.starlette import TurnResponse


async def ask(request: Request) -> Response:
    return respond(request, await question_of(request))


async def regenerate(request: Request) -> Response:
    return respond(request, None)


def respond(request: Request, question: Message | None) -> Response:
    assistant: Assistant = request.state.assistant

    async def answer(turn: Turn) -> AsyncIterator[str]:
        asked = (question,) if question else turn.rewind()[:1]
        if not asked:
            raise InvalidMessage("there is no answer to regenerate")
        turn.add(Message.of(asked[0], metadata={}))
        suggest_title(turn, asked[0].text)
        async with aclosing(assistant.answer(turn)) as pieces:
            async for piece in pieces:
                yield piece

    return TurnResponse(
        chats(request),
        *names(request),
        answer,
        key=request.headers.get("idempotency-key"),
        keep_partial=True,
        if_busy="reject",
    )
