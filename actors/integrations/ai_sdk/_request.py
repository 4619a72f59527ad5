"""Reads what `useChat` posts. No error quotes the request."""

from typing import Literal

from starlette.requests import Request

from actors import InvalidArgument, InvalidMessage
from actors.integrations._pages.chat import Json
from actors.integrations._pages.request import (
    Asked,
    Decided,
    Seen,
    Verdict,
    checked_id,
    json_object,
    text_in,
)


async def read_request(request: Request, key: str | None) -> Asked | Decided:
    """Parse a request as a question or as decisions.

    Raises `InvalidArgument` for a request that `useChat` would never send, and `InvalidMessage` for
    one that it may send but that cannot be answered.
    """
    body = await json_object(request)
    name, messages = body.get("id"), body.get("messages")
    trigger = body.get("trigger", "submit-message")
    if not isinstance(name, str):
        raise InvalidArgument("id must be a string")
    if trigger not in ("submit-message", "regenerate-message"):
        raise InvalidArgument('trigger must be "submit-message" or "regenerate-message"')
    if not (isinstance(messages, list) and messages and isinstance(messages[-1], dict)):
        raise InvalidArgument("messages must be a list that ends with a message")

    *earlier, last = messages
    id = checked_id(last.get("id"), "a message's id")
    if last.get("role") == "assistant" and (verdicts := _verdicts(last.get("parts"))):
        return Decided(name, id, verdicts)
    if last.get("role") != "user":
        raise InvalidMessage(
            "the last message must be a user's, or an answer with an approval or a tool's output"
        )
    seen = [
        Seen(message["id"], message["role"], text_in(message.get("parts")))
        for message in earlier
        if isinstance(message, dict)
        and isinstance(message.get("id"), str)
        and message.get("role") in ("user", "assistant")
    ]
    means: Literal["send", "edit", "regenerate"] = "regenerate"
    if trigger == "submit-message":
        means = "send" if body.get("messageId") is None else "edit"
    return Asked(name, last, seen, means, key)


def _verdicts(parts: object) -> list[Verdict]:
    verdicts = []
    for part in parts if isinstance(parts, list) else ():
        if isinstance(part, dict) and (verdict := _verdict(part)):
            verdicts.append(verdict)
    return verdicts


def _verdict(part: Json) -> Verdict | None:
    state = part.get("state")
    if state == "approval-responded":
        approval = part["approval"] if isinstance(part.get("approval"), dict) else {}
        id = checked_id(approval.get("id"), "an approval's id")
        return Verdict.on_approval(id, approval.get("approved"), approval.get("reason"))
    if state not in ("output-available", "output-error"):
        return None
    id = checked_id(part.get("toolCallId"), "a toolCallId")
    if state == "output-available":
        return Verdict("output", id, part.get("output"))
    return Verdict("error", id, part.get("errorText") or "")
