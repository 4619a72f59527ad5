"""Errors that name a place in the data, such as `messages[3].parent_id`, and quote no value."""

from collections.abc import Callable
from typing import NoReturn, TypeVar

from actors._errors import InvalidArgument, InvalidMessage

T = TypeVar("T")


def refuse(place: str, cause: str) -> NoReturn:
    raise InvalidMessage(f"{place} {cause}")


def checked_at(place: str, check: Callable[..., T], value: object, **options: object) -> T:
    """Return `check(value)`. If that raises a validation error, put `place` in the error's text."""
    try:
        return check(value, **options)
    except (InvalidMessage, InvalidArgument) as error:
        refuse(f"{place}:", str(error))
