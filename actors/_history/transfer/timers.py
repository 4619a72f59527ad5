"""Reads the `timers` of an export."""

from actors._history.log.timers import Timer, checked_key
from actors._history.transfer.fields import dict_at, time_at
from actors._history.transfer.places import checked_at, refuse


def timers_at(values: object) -> list[Timer]:
    if not isinstance(values, list | tuple | None):
        refuse("timers", "must be a list")
    timers: dict[str, Timer] = {}
    for index, value in enumerate(values or ()):
        place = f"timers[{index}]"
        fields = dict_at(value, place)
        due_at = time_at(fields.get("due_at"), f"{place}.due_at")
        if due_at is None or fields.keys() - {"key", "due_at"}:
            refuse(place, "must have a due_at, and nothing else but a key")
        key = checked_at(f"{place}.key", checked_key, fields.get("key", ""))
        if key in timers:
            refuse(f"{place}.key", "repeats an earlier one")
        timers[key] = Timer(key, max(0, due_at))
    return list(timers.values())
