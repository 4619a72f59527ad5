"""A running supervisor's parts and tasks: how they start, and in what order they stop."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import anyio

from actors._engine.catalog.annotations import Annotations
from actors._engine.catalog.catalog import Catalog
from actors._engine.catalog.transcripts import Transcripts
from actors._engine.conversations.cache import StateCache
from actors._engine.conversations.roster import Roster
from actors._engine.settings import Settings
from actors._engine.shared import Shared
from actors._engine.timing.deadlines import Deadlines
from actors._errors import ActorsError
from actors._features.erasure.sweeper import Sweeper
from actors._features.inbox.dispatcher import Dispatcher
from actors._features.replies.replies import Replies
from actors._features.summaries.summaries import Summaries
from actors._leases.heartbeat import Heartbeat
from actors._leases.worker import Worker, new_worker_id
from actors._runtime import Runtime

_DEPARTURE_SECONDS = 1


@dataclass(frozen=True, slots=True)
class Engine:
    shared: Shared
    roster: Roster
    replies: Replies
    catalog: Catalog
    transcripts: Transcripts
    annotations: Annotations
    sweeper: Sweeper


@asynccontextmanager
async def open_engine(
    settings: Settings, runtime: Runtime, outcomes: dict[str, int]
) -> AsyncIterator[Engine]:
    worker_id = new_worker_id()
    async with settings.store._open(worker_id, lambda: heartbeat.hurry()) as store:
        worker = Worker(worker_id, store, settings.clock._wall)
        heartbeat: Heartbeat = Heartbeat(worker, settings.store._lease, runtime)
        deadlines = Deadlines(settings.clock, runtime)
        shared = Shared(settings, runtime, store, worker, deadlines, outcomes)
        async with anyio.create_task_group() as tasks:
            await heartbeat.beat()  # a lease in the name of an unknown worker would have lapsed
            tasks.start_soon(heartbeat.run, settings.store._durable)
            await tasks.start(deadlines.run)
            cache = StateCache(shared)
            roster, sweeper = Roster(shared, cache), Sweeper(shared, tasks, cache.drop)
            catalog, replies = Catalog(shared, sweeper), Replies(shared, roster, tasks)
            heartbeat.on_follower = replies.asked_for
            if settings.summarizer is not None:
                summaries = Summaries(shared, roster, tasks, settings.summarizer)
                shared.after_commit = summaries.after_commit
            if settings.on_post is not None:
                tasks.start_soon(Dispatcher(shared, roster, replies, settings.on_post).run)
            try:
                yield Engine(
                    shared,
                    roster,
                    replies,
                    catalog,
                    Transcripts(shared),
                    Annotations(shared),
                    sweeper,
                )
                replies.let_readers_go()
                await roster.shut_down()
            finally:
                await roster.cancel_all()
                await replies.see_out()
                tasks.cancel_scope.cancel()
        # Whatever lease could not be released lapses at once.
        with anyio.move_on_after(_DEPARTURE_SECONDS), suppress(ActorsError):
            await store.depart(worker_id)
