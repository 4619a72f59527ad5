"""What all the parts of one running supervisor have in common."""

from collections.abc import Callable
from dataclasses import dataclass

from actors._engine.observer import Observer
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
    observer: Observer | None = None
