"""Durations and times as users know them, and the integer nanoseconds used inside."""

from datetime import UTC, datetime, timedelta

Duration = timedelta | float

SECOND = 10**9
NEVER = 2**63 - 1  # as a time or as a duration
_EPOCH = datetime.fromtimestamp(0, UTC)


def nanoseconds(name: str, duration: Duration, *, zero: bool = False) -> int:
    if isinstance(duration, timedelta):
        value: float = duration // timedelta(microseconds=1) * 1000
    elif isinstance(duration, int | float) and not isinstance(duration, bool):
        value = duration * SECOND
    else:
        raise ValueError(f"{name} must be a timedelta or a number of seconds")
    if not (value > 0 or (zero and value == 0)):
        raise ValueError(f"{name} must be {'zero or more' if zero else 'more than zero'}")
    return round(min(value, NEVER))


def as_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time // 1000)


def as_nanoseconds(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(microseconds=1) * 1000
