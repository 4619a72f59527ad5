"""The points at which a feature joins the engine.

A feature that needs a conversation's lease has two more ways in: it can queue a `Write` of its own,
or ask for a turn with a subclass of `TurnState`.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from actors._durations import Duration
from actors._engine.conversations.mailbox import KeptByClear, Request
from actors._history.log.state import Change, State
from actors._history.message import Message

if TYPE_CHECKING:
    from actors._engine.turns.state import TurnState


@dataclass(slots=True)
class Hooks:
    """The features' callbacks. Where one takes an owner, that is its first argument."""

    # Called with the expiry of a conversation that has just been created.
    after_create: list[Callable[[int], None]] = field(default_factory=list)
    # Called when a cap or a taken name refuses a new conversation. The hook frees some places, and
    # returns whether more can be freed.
    make_room: list[Callable[[], Awaitable[bool]]] = field(default_factory=list)
    # Called by `Turn.receive`. The hook adds the posted messages to the draft, and returns them.
    on_receive: list[Callable[[str, str, "TurnState"], Awaitable[Sequence[Message]]]] = field(
        default_factory=list
    )
    # Called by `Turn.wake` with the delay and the key. The hook puts the timer in the draft.
    on_wake: list[Callable[["TurnState", Duration | None, str], None]] = field(default_factory=list)
    # Called by `clear`, whose commit will erase every record that no hook spares.
    on_clear: list[Callable[[str, str, Request], KeptByClear]] = field(default_factory=list)
    # Called before every commit. Changes to records that the hook adds are part of that commit.
    before_commit: list[Callable[[Change], None]] = field(default_factory=list)
    # Called after a request's last commit.
    after_commit: list[Callable[[str, State], None]] = field(default_factory=list)
    # Called with the conversation's id and the subject of a notice from another worker.
    on_notice: list[Callable[[str, str], None]] = field(default_factory=list)

    def clear_is_called(self, owner: str, id: str, request: Request) -> None:
        request.kept_by_clear = tuple(hook(owner, id, request) for hook in self.on_clear)

    def notice_has_come(self, id: str, subject: str) -> None:
        for hook in self.on_notice:
            hook(id, subject)
