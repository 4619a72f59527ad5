"""The parsed form of a request, for both protocols. No error quotes the request."""

import json
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from starlette.requests import ClientDisconnect, Request

from actors import Decision, InvalidArgument, InvalidMessage
from actors.integrations._pages.chat import Json

_MOST_BYTES = 64 * 2**20  # a client posts the whole history, with its files
_LONGEST_ID = 256
_LONGEST_REASON = 2000


class Seen(NamedTuple):
    """A message that the page has. It is used to find the page's branch, and is never stored."""

    id: str
    role: str
    text: str


@dataclass(frozen=True, repr=False)
class Asked:
    """A request that ends with a question."""

    name: str
    question: Json  # A UI message. Its id has been checked, but not yet its parts.
    earlier: Sequence[Seen]
    # An AG-UI request does not say which it means, so it has "any".
    means: Literal["send", "edit", "regenerate", "any"]
    key: str | None = None  # tells this request from another with the same body

    @property
    def question_id(self) -> str:
        return str(self.question["id"])


class Verdict(NamedTuple):
    """What a client says about one call. Its name and arguments are never taken from the client."""

    kind: Literal["approve", "deny", "output", "error"]
    about: str  # the approval's id for the first two kinds, and the call's for the others
    value: Any  # the reason, the output or the error's text

    @property
    def is_on_approval(self) -> bool:
        return self.kind in ("approve", "deny")

    @staticmethod
    def on_approval(approval_id: str, is_approved: object, reason: object) -> "Verdict":
        if not isinstance(is_approved, bool):
            raise InvalidMessage("an approval must say approved: true or false")
        if not (reason is None or (isinstance(reason, str) and len(reason) <= _LONGEST_REASON)):
            raise InvalidMessage(f"a reason must be at most {_LONGEST_REASON} characters of text")
        return Verdict("approve" if is_approved else "deny", approval_id, reason or None)

    def decision(self) -> Decision:
        match self.kind:
            case "approve":
                return Decision.approve()
            case "deny":
                return Decision.deny(self.value)
            case "output":
                return Decision.output(self.value)
        return Decision.error(self.value)


@dataclass(frozen=True, repr=False)
class Decided:
    """A request that answers calls. It may repeat some that were settled before."""

    name: str
    answer_id: str | None  # None means the newest answer
    verdicts: Sequence[Verdict]


def checked_id(value: object, name: str) -> str:
    if not (isinstance(value, str) and 0 < len(value) <= _LONGEST_ID):
        raise InvalidArgument(f"{name} must be a string of 1 to {_LONGEST_ID} characters")
    return value


def text_in(parts: object) -> str:
    """Join the text parts of either protocol, skipping anything malformed."""
    listed = parts if isinstance(parts, list) else []
    texts = [p.get("text") for p in listed if isinstance(p, dict) and p.get("type") == "text"]
    return "".join(text for text in texts if isinstance(text, str))


async def json_object(request: Request) -> Json:
    # Another site's form can post any text with the user's cookies, but not with this content type.
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise InvalidArgument("the content type must be application/json")
    body = bytearray()
    with suppress(ClientDisconnect):  # a partial body is refused below as bad JSON
        async with aclosing(request.stream()) as pieces:
            async for piece in pieces:
                body += piece
                if len(body) > _MOST_BYTES:
                    raise InvalidMessage("the request is larger than 64 MiB")
    with suppress(ValueError, RecursionError):  # not chained, since the error holds the body
        if isinstance(value := json.loads(body), dict):
            return value
    raise InvalidArgument("the body must be a JSON object")
