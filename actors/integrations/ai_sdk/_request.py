"""Reads what `useChat` posts. No refusal quotes any of it."""

import json
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

from starlette.requests import ClientDisconnect, Request

from actors import InvalidArgument, InvalidMessage

_MOST_BYTES = 64 * 2**20  # the client posts the whole history, with its files
_LONGEST_ID = 256


@dataclass(frozen=True, repr=False)
class Posted:
    """The little of a request that is used."""

    name: str
    question: dict[str, Any]  # a UI message, with a good id and role. Its parts are not checked.
    regenerates: bool
    names_a_message: bool  # as an edit does, and a regenerate may
    previous_question_id: object

    @property
    def question_id(self) -> str:
        return str(self.question["id"])

    @property
    def is_plain_send(self) -> bool:
        return not (self.regenerates or self.names_a_message)


async def read_request(request: Request) -> Posted:
    """Raises `InvalidArgument` for what the client would never send, and `InvalidMessage` for what
    it may send but cannot be answered."""
    body = await _json_object(request)
    name, messages = body.get("id"), body.get("messages")
    trigger = body.get("trigger", "submit-message")
    if not isinstance(name, str):
        raise InvalidArgument("id must be a string")
    if trigger not in ("submit-message", "regenerate-message"):
        raise InvalidArgument('trigger must be "submit-message" or "regenerate-message"')
    if not (isinstance(messages, list) and messages and isinstance(messages[-1], dict)):
        raise InvalidArgument("messages must be a list that ends with a message")

    *earlier, question = messages
    if question.get("role") != "user":
        raise InvalidMessage(
            "the last message must be a user's; tool results and approvals from the client "
            "are not accepted"
        )
    if not (isinstance(question.get("id"), str) and 0 < len(question["id"]) <= _LONGEST_ID):
        raise InvalidArgument(f"a message's id must be a string of 1 to {_LONGEST_ID} characters")
    ids = [m.get("id") for m in earlier if isinstance(m, dict) and m.get("role") == "user"]
    return Posted(
        name,
        question,
        regenerates=trigger == "regenerate-message",
        names_a_message=body.get("messageId") is not None,
        previous_question_id=ids[-1] if ids else None,
    )


async def _json_object(request: Request) -> dict[str, Any]:
    # Another site's form can post any text with the user's cookies, but not with this type.
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise InvalidArgument("the content type must be application/json")
    body = bytearray()
    with suppress(ClientDisconnect):  # what has come is then refused as broken JSON
        async with aclosing(request.stream()) as pieces:
            async for piece in pieces:
                body += piece
                if len(body) > _MOST_BYTES:
                    raise InvalidMessage("the request is larger than 64 MiB")
    with suppress(ValueError, RecursionError):  # not chained, since the error holds the body
        if isinstance(value := json.loads(body), dict):
            return value
    raise InvalidArgument("the body must be a JSON object")
