"""Durations as users give them, turned into the integer nanoseconds used inside."""

from datetime import timedelta

Duration = timedelta | float

SECOND = 10**9
_LONGEST = 2**63 - 1


def nanoseconds(name: str, duration: Duration, *, zero: bool = False) -> int:
    if isinstance(duration, timedelta):
        value: float = duration // timedelta(microseconds=1) * 1000
    elif isinstance(duration, int | float) and not isinstance(duration, bool):
        value = duration * SECOND
    else:
        raise ValueError(f"{name} must be a timedelta or a number of seconds")
    if not (value > 0 or (zero and value == 0)):
        raise ValueError(f"{name} must be {'zero or more' if zero else 'more than zero'}")
    return round(min(value, _LONGEST))
