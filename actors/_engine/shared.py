"""What all of one supervisor's actors have in common. A feature gets only what it uses."""

from dataclasses import dataclass

from actors._engine.catalog.annotations import Annotations
from actors._engine.catalog.views import Views
from actors._engine.hooks import Hooks
from actors._engine.settings import Settings
from actors._engine.timing.deadlines import Deadlines
from actors._leases.worker import Worker
from actors._runtime import Runtime


@dataclass(frozen=True, slots=True)
class Shared:
    settings: Settings
    runtime: Runtime
    worker: Worker
    deadlines: Deadlines
    views: Views
    annotations: Annotations
    hooks: Hooks
