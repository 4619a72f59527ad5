"""A durable store's lanes. Each kind of call has its own, so that no kind queues behind another."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from actors._runtime import current_runtime
from actors.stores._durable.batch_size import ONE_CALL
from actors.stores._durable.database import Database
from actors.stores._durable.lane import Lane
from actors.stores._protocol import Purged

Job = Callable[[], Awaitable[Any]]


class Lanes:
    def __init__(self, database: Database) -> None:
        self._runtime = current_runtime()
        lane = partial(Lane, self._runtime, probe=database.ping)

        # The lanes that requests wait in. Only these count towards the backlog.
        self.steps = lane(database.exchange, size=database.steps_in_a_batch)
        self.looks = lane(database.look)
        self.creates = lane(database.create)
        self.handovers = lane(database.hand_over)
        self.deletes = lane(database.delete)
        self.listings = lane(database.conversations)
        self.log_reads = lane(database.read_logs)
        self.metadata_writes = lane(database.write_metadata)
        self.record_reads = lane(database.read_records)
        self.durable_edits = lane(database.edit_records)
        self.other_edits = lane(database.edit_records)  # separate, so that they wait for no flush
        self._for_requests = self.all()

        # The lanes for the worker's own housekeeping.
        self.heartbeats = lane(_jobs, size=ONE_CALL)
        self.polls = lane(_jobs, size=ONE_CALL)
        self.watch_polls = lane(_jobs, size=ONE_CALL)
        self.notices = lane(database.notify)
        self.pings = lane(lambda _: database.ping())

        # Long work. Where there is one write lock, the pauses let every other writer through.
        pauses = database.has_one_lock
        self.large = lane(_jobs, size=ONE_CALL, pauses=pauses)
        self.erasures = lane(_jobs, size=ONE_CALL, pauses=pauses)
        self.purges = lane(partial(_one_purge, database), pauses=pauses)
        self.skims = lane(_jobs, size=ONE_CALL)  # so that all searches together use one connection

    def all(self) -> list[Lane]:
        return [value for value in vars(self).values() if isinstance(value, Lane)]

    def backlog(self, owner: bytes | None) -> float:
        now = self._runtime.now()
        return max(
            [lane.backlog(owner, now) for lane in self._for_requests if lane.is_busy], default=0
        )


async def _jobs(jobs: list[Job]) -> list[object]:
    return [await job() for job in jobs]


async def _one_purge(database: Database, times: list[int]) -> Sequence[Purged]:
    """Every `create` that meets a cap asks for a purge, and one serves them all."""
    purged = await database.purge(max(times))
    return [purged, *[purged._replace(ids=[])] * (len(times) - 1)]
