"""Merging metadata, which is held as JSON text, by its top-level keys."""

import json
from collections.abc import Mapping
from typing import Any

from actors._history.jsontext import checked_metadata


def parsed(text: str | None) -> dict[str, Any]:
    return dict(json.loads(text)) if text else {}


def same_json(one: object, other: object) -> bool:
    """Like `==`, except that true is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same_json(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same_json, one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def updated(text: str | None, changes: Mapping[str, Any]) -> str | None:
    """Return the metadata with `changes` applied. A value of None removes its key."""
    metadata = parsed(text)
    for key, value in changes.items():
        if value is None:
            metadata.pop(key, None)
        else:
            metadata[key] = value
    return checked_metadata(metadata)


def reapplied(before: str | None, after: str | None, current: str | None) -> str | None:
    """Apply the edit from `before` to `after` to `current`, and leave its other keys alone."""
    if before == current:
        return after
    old, new, metadata = parsed(before), parsed(after), parsed(current)
    for key in old.keys() - new.keys():
        metadata.pop(key, None)
    for key, value in new.items():
        if key not in old or not same_json(value, old[key]):
            metadata[key] = value
    return checked_metadata(metadata)
