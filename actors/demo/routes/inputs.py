"""Reads and checks what a request carries."""

import json
from contextlib import suppress
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request

from actors import InvalidMessage, Message, Supervisor
from actors.demo.visitors import owner


def chats(request: Request) -> Supervisor:
    supervisor: Supervisor = request.state.chats
    return supervisor


def names(request: Request) -> tuple[str, str]:
    """The owner and the conversation's id, with which most of the supervisor's calls begin."""
    return owner(request), request.path_params["id"]


async def body_of(request: Request) -> dict[str, Any]:
    """It can be read only once."""
    most = 2**20 + 12 * request.state.options.max_question  # JSON may spend 12 bytes on a character
    received = bytearray()
    async for chunk in request.stream():
        received += chunk
        if len(received) > most:
            raise HTTPException(413)
    with suppress(ValueError, RecursionError):
        if isinstance(body := json.loads(received), dict):
            return body
    raise InvalidMessage("send a JSON object")


def string(body: dict[str, Any], field: str, longest: int = 200) -> str:
    value = body.get(field)
    if not isinstance(value, str) or len(value) > longest:
        raise InvalidMessage(f'"{field}" must be a string of at most {longest} characters')
    return value


def question_in(body: dict[str, Any], request: Request) -> Message:
    text, most = body.get("text"), request.state.options.max_question
    if not isinstance(text, str) or not text.strip():
        raise InvalidMessage('send a question, as JSON: {"text": "..."}')
    if len(text) > most:
        raise InvalidMessage(f"the question is over {most:,} characters")
    return Message.user(text)
