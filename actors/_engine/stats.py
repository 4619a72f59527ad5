"""Counts that a health page or a metrics exporter can read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

from actors._errors import AbortReason, ConversationUnavailable, TurnAborted

OUTCOMES = ("committed", "rolled_back", *get_args(AbortReason), "unavailable", "failed")


@dataclass(frozen=True, slots=True)
class Stats:
    """A snapshot from `Supervisor.stats`. `live_actors` counts this supervisor's actors, and
    `waiting` the requests that are queued behind another.

    `turns` counts "committed", "rolled_back" (the body raised or was cancelled), "stopped",
    "timeout", "shutdown", "lease_lost", "unavailable" (deleted or expired) and "failed"
    (the commit raised). `backlog` is how many seconds the store is behind, and `open_turns`
    is how many turns are running.
    """

    live_actors: int
    waiting: int
    turns: Mapping[str, int]
    backlog: float
    open_turns: int


def outcome_of(error: BaseException) -> str:
    if isinstance(error, TurnAborted):
        return error.reason
    return "unavailable" if isinstance(error, ConversationUnavailable) else "failed"
