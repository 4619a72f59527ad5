"""Reads a stream's events alike, whether they are an SDK's objects or dicts."""

import re
from collections.abc import Mapping
from typing import Any

from actors._errors import ModelStreamError
from actors._history.formats.base import Wire

_CODE = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_CODE_FIELDS = ("type", "status", "code")


def fields(value: Any) -> Wire:
    """One level of an event, for reading only. In an object, a field that was not sent is None.

    This runs several times for each token, so it neither copies nor asks pydantic for a dump.
    """
    if type(value) is dict:
        return value
    if value is None:
        return {}
    extra = getattr(value, "__pydantic_extra__", None)
    if extra:
        return {**value.__dict__, **extra}
    if extra is None and not hasattr(value, "__pydantic_extra__") and isinstance(value, Mapping):
        return dict(value)
    own: Wire = value.__dict__
    return own


def sent_fields(value: Any) -> Wire:
    """Like `fields`, but without the fields that were not sent, so a None is an explicit null."""
    found = fields(value)
    sent = getattr(value, "__pydantic_fields_set__", None)
    if sent is None:
        return found
    return {name: each for name, each in found.items() if each is not None or name in sent}


def first(alternatives: Any) -> Wire:
    """The `fields` of a chunk's first choice or candidate. Empty if this chunk has only others."""
    for alternative in alternatives or ():
        found = fields(alternative)
        if not found.get("index"):
            return found
    return {}


def is_whole_response(event: Wire) -> bool:
    """Whether `event` is a non-streaming response.

    Gemini's is not reported, since it looks the same as a stream of one chunk and is read as one.
    """
    if event.get("object") == "response" or event.get("type") == "message":
        return True
    choice = first(event.get("choices"))
    return choice.get("message") is not None and choice.get("delta") is None


def failure(error: object) -> ModelStreamError:
    """Make an error from a provider's codes, without its text, which may quote the prompt."""
    details = {} if isinstance(error, str | int | list) else fields(error)
    codes = [str(details[name]) for name in _CODE_FIELDS if details.get(name)]
    codes = [code for code in dict.fromkeys(codes) if code != "error" and _CODE.fullmatch(code)]
    return ModelStreamError(f"the model's stream failed: {', '.join(codes) or 'no code was given'}")
