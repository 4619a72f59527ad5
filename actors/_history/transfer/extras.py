"""Moves unknown fields, such as the other columns of an old table, into metadata.

Two kinds of field are refused instead, since the conversation would silently come out wrong: one of
our own fields under another name, and text that seems meant for the model.
"""

import re
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from actors._history.jsontext import checked_json
from actors._history.log.metadata import same_json
from actors._history.transfer.places import checked_at, refuse

# The keys below are normalised by `plain`.
_DIALOGUE = {"content", "text", "body", "system", "systemprompt"}
_OTHER_NAMES = {
    **dict.fromkeys(["createdat", "created", "createtime", "timestamp", "date"], "created_at"),
    **dict.fromkeys(["parentid", "parent", "parentmessageid"], "parent_id"),
}
_COLUMN = re.compile("[A-Za-z_][A-Za-z0-9_]{0,39}")


def plain(key: str) -> str:
    """Normalise a key, so that `user_id`, `userId` and `User ID` are the same."""
    return re.sub("[-_ ]", "", key.lower())


def extras_in(
    fields: Mapping[Any, Any], known: set[str], prefix: str, text: str | None = None
) -> dict[str, Any]:
    """Return the unknown fields as JSON values, less nulls and any column that repeats `text`."""
    extras = {}
    for key, value in fields.items():
        if key in known or value is None:
            continue
        place = _place(prefix, key)
        if not isinstance(key, str):
            refuse(place, "must have a string as its name")
        if (ours := _OTHER_NAMES.get(plain(key))) in known and ours not in fields:
            refuse(place, f"would be ignored; rename it to {ours}, or remove it")
        if plain(key) in _DIALOGUE and isinstance(value, str):
            if value in (text, ""):
                continue
            refuse(place, "would not reach the model; make it a message, or move it into metadata")
        extras[key] = _as_json(value)
        checked_at(place, checked_json, extras[key])
    return extras


def merged(metadata: dict[str, Any], extras: dict[str, Any], prefix: str) -> dict[str, Any]:
    for key in extras.keys() & metadata.keys():
        if not same_json(extras[key], metadata[key]):
            refuse(_place(prefix, key), "is also in the metadata, with another value; rename one")
    return metadata | extras


def _as_json(value: object) -> object:
    """Convert the types that database drivers give for ordinary columns to strings."""
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value) if isinstance(value, UUID | Decimal | timedelta) else value


def _place(prefix: str, key: object) -> str:
    # A key that does not look like a column's name may be a user's text, so errors do not quote it.
    return prefix + (key if isinstance(key, str) and _COLUMN.fullmatch(key) else "<a field>")
