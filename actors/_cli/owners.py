"""Decides who owns a line. `--owner` must never claim a line that names another owner."""

from collections.abc import Iterator
from typing import Any

from actors._engine.names import checked_owner
from actors._errors import InvalidMessage
from actors._history.transfer.extras import plain

_PEOPLE = "owner", "user", "account", "customer", "member", "client", "visitor", "creator"
_OTHER_NAMES = {person + ending for person in _PEOPLE for ending in ("", "id", "uuid", "email")}
_OTHER_NAMES |= {"username", "uid", "email", "createdby", "ownedby"}


def owner_of(data: dict[str, Any], default: str | None) -> str:
    if data.get("owner") is not None:
        return checked_owner(data["owner"])
    for prefix, fields in _levels(data):
        for key, value in fields.items():
            if value not in (None, "") and plain(key) in _OTHER_NAMES and str(value) != default:
                raise InvalidMessage(
                    f"owner is missing, and {prefix}{key} seems to say whose it is; "
                    "give each line an owner"
                )
    if default is None:
        raise InvalidMessage("owner is missing; add it, or give --owner")
    return default


def _levels(data: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the line's fields and each message's, as an old table may name owners on either."""
    yield "", data
    messages = data.get("messages")
    for index, item in enumerate(messages if isinstance(messages, list) else ()):
        if isinstance(item, dict):
            yield f"messages[{index}].", item
