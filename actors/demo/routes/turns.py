"""Answers that stream in the response to their own request, and stop if the client leaves.

They suit a script, which wants one request for one answer. The page uses `replies.py`.
"""

from collections.abc import AsyncIterator

from starlette.requests import Request
from starlette.responses import Response

from actors import InvalidMessage, Message, Turn
from actors.demo.assistant import ask_model
from actors.demo.routes.conversations import suggest_title
from actors.demo.routes.inputs import body_of, chats, names, question_in
from actors.integrations.starlette import TurnResponse


async def ask(request: Request) -> Response:
    return respond(request, question_in(await body_of(request), request))


async def regenerate(request: Request) -> Response:
    return respond(request, None)


def respond(request: Request, question: Message | None) -> Response:
    def answer(turn: Turn) -> AsyncIterator[str]:
        asked = (question,) if question else turn.rewind()[:1]
        if not asked:
            raise InvalidMessage("there is no answer to regenerate")
        turn.add(Message.of(asked[0], metadata={}))
        suggest_title(turn, asked[0])
        return ask_model(request.state.model, request.state.options, turn)

    return TurnResponse(
        chats(request),
        *names(request),
        answer,
        key=request.headers.get("idempotency-key"),
        keep_partial=True,
        if_busy="reject",
    )
