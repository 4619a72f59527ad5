"""What all the parts of one running supervisor have in common."""

from collections.abc import Callable
from dataclasses import dataclass

from actors._durations import NEVER, SECOND
from actors._engine.observer import Observing
from actors._engine.settings import Settings
from actors._engine.timing.deadlines import Deadlines
from actors._history.log.state import Change
from actors._leases.worker import Worker
from actors._runtime import Runtime
from actors.stores._protocol import Backend


@dataclass(slots=True)
class Shared:
    settings: Settings
    runtime: Runtime
    store: Backend
    worker: Worker
    deadlines: Deadlines
    outcomes: dict[str, int]
    after_commit: Callable[[str, Change], None] | None = None  # told the owner too
    observing: Observing | None = None

    def overload(self, owner: str | None) -> float:
        """The backlog that a new request of this owner's would meet, or 0 if that is allowed.

        Owners take turns at the store, so one who floods it is refused long before the others.
        """
        if self.settings.max_backlog == NEVER:
            return 0
        backlog = self.store.backlog(None if owner is None else owner.encode())
        return backlog if backlog * SECOND > self.settings.max_backlog else 0
