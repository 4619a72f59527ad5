"""Reads a provider SDK's object the way that SDK would when sending it back."""

import base64
import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from actors._errors import InvalidMessage

# The `parse()` helpers attach these on the client's side, and the APIs refuse them.
_PARSED = frozenset({"parsed", "parsed_arguments", "parsed_output"})


def as_input(value: Any) -> dict[Any, Any]:
    """Convert one level of `value` to a dict. The JSON encoder calls again for nested objects."""
    if isinstance(value, Mapping):
        return dict(value)
    fields = getattr(type(value), "model_fields", None)
    if fields is None:
        raise InvalidMessage(f"a value of type {type(value).__name__} is not JSON")
    if hasattr(value, "to_param") and hasattr(value, "usage"):
        return dict(value.to_param())  # a whole reply, of which only part is a message
    packages = {cls.__module__.partition(".")[0] for cls in type(value).__mro__}
    # The application's own model keeps every field, including those left at their defaults.
    if packages.isdisjoint({"openai", "anthropic"}):
        return dict(value)
    given = {
        field.alias or name: getattr(value, name)
        for name, field in fields.items()
        if name in value.model_fields_set and name not in _PARSED
    }
    return given | (value.model_extra or {})


def as_output(value: Any) -> dict[Any, Any]:
    """Like `as_input`, for a tool's output, which may hold the application's own data classes."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if not hasattr(type(value), "model_dump"):
        return as_input(value)
    with suppress(ValueError):  # not chained, since pydantic's errors quote their input
        dumped = value.model_dump(mode="json", warnings=False)
        return dumped if isinstance(dumped, dict) else {"root": dumped}
    raise InvalidMessage(f"a {type(value).__name__} holds something that is not JSON")


def is_from_gemini(value: object) -> bool:
    return any(cls.__module__.startswith("google.genai.") for cls in type(value).__mro__)


def as_gemini_input(value: Any) -> dict[Any, Any] | str:
    """Like `as_input`, for a Gemini content, whose SDK has its own field names and base64."""
    if isinstance(value, bytes):
        return base64.urlsafe_b64encode(value).decode()
    if not (is_from_gemini(value) and hasattr(value, "model_dump")):
        return as_input(value)
    with suppress(ValueError):  # not chained, since pydantic's errors quote their input
        return dict(value.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False))
    raise InvalidMessage(f"a {type(value).__name__} holds something that is not JSON")
