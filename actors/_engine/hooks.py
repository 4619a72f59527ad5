"""The points at which a feature joins the engine.

A feature that has work to do under a conversation's lease also has two more: it can queue a `Write`
of its own, or ask for a turn with a subclass of `TurnState`.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from actors._durations import Duration
from actors._engine.conversations.mailbox import Request, Sparing
from actors._history.log.state import Change, State
from actors._history.message import Message

if TYPE_CHECKING:
    from actors._engine.turns.state import TurnState


@dataclass(slots=True)
class Hooks:
    """Each is told the owner first, if it is told one."""

    # Told the new conversation's expiry.
    after_create: list[Callable[[int], None]] = field(default_factory=list)
    # A cap refuses a conversation. Free some places, and say whether more can be freed.
    make_room: list[Callable[[], Awaitable[bool]]] = field(default_factory=list)
    # `Turn.receive` is called: add to the draft what has arrived, and return it.
    on_receive: list[Callable[[str, str, "TurnState"], Awaitable[Sequence[Message]]]] = field(
        default_factory=list
    )
    # `Turn.wake` is called: put the timer in the draft. Told how long from now, and the key.
    on_wake: list[Callable[["TurnState", Duration | None, str], None]] = field(default_factory=list)
    # `clear` is called. Its commit will erase every record that no feature spares.
    on_clear: list[Callable[[str, str, Request], Sparing]] = field(default_factory=list)
    # Any commit is about to be sent. Add to its records, and they change with it.
    before_commit: list[Callable[[Change], None]] = field(default_factory=list)
    # A request has made its last commit.
    after_commit: list[Callable[[str, State], None]] = field(default_factory=list)
    # Another worker has sent a notice. Told the conversation's id and the subject.
    on_notice: list[Callable[[str, str], None]] = field(default_factory=list)

    def clear_is_called(self, owner: str, id: str, request: Request) -> None:
        request.sparing = tuple(hook(owner, id, request) for hook in self.on_clear)

    def notice_has_come(self, id: str, subject: str) -> None:
        for hook in self.on_notice:
            hook(id, subject)
