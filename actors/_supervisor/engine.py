"""A running supervisor's parts and tasks: how they start, and in what order they stop."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import cast

import anyio
from anyio.abc import TaskGroup

from actors._engine.catalog.annotations import Annotations
from actors._engine.catalog.catalog import Catalog
from actors._engine.catalog.transcripts import Transcripts
from actors._engine.catalog.views import Views
from actors._engine.conversations.cache import StateCache
from actors._engine.conversations.roster import Roster
from actors._engine.hooks import Hooks
from actors._engine.records import Records
from actors._engine.settings import Settings
from actors._engine.shared import Shared
from actors._engine.timing.deadlines import Deadlines
from actors._errors import ActorsError
from actors._features.erasure.deletion import Deletions
from actors._features.erasure.sweeper import Sweeper
from actors._features.files.store import FilesApart
from actors._features.handover.handovers import Handovers
from actors._features.inbox.dispatcher import Dispatcher
from actors._features.inbox.inbox import Inbox, release_held_posts
from actors._features.replies.feed import Parts
from actors._features.replies.replies import Replies
from actors._features.replies.storage import ReplyStorage
from actors._features.summaries.summaries import Summaries
from actors._features.transfer.staging import Staging
from actors._features.transfer.transfer import Transfer
from actors._features.watch.watches import Watches
from actors._leases.heartbeat import Heartbeat
from actors._leases.worker import WholeMessages, Worker, new_worker_id
from actors._runtime import Runtime
from actors.stores._protocol import Backend

_DEPARTURE_SECONDS = 1


class Engine:
    def __init__(self, shared: Shared, store: Backend, tasks: TaskGroup) -> None:
        settings, hooks, views = shared.settings, shared.hooks, shared.views
        self.runtime, self.store, self.hooks, self.views = shared.runtime, store, hooks, views
        cache, records = StateCache(shared.deadlines, settings.clock), Records(shared.worker)
        roster = self.roster = Roster(shared, cache)
        self.catalog, self.transcripts = Catalog(store, settings, hooks), Transcripts(views)
        self.annotations = shared.annotations

        self.sweeper = Sweeper(store, settings, shared.deadlines, tasks, cache.drop)
        self.deletions = Deletions(store, settings, roster, self.sweeper)
        hooks.after_create.append(self.sweeper.expect)
        hooks.make_room.append(self.sweeper.make_room)
        self.handovers = Handovers(shared.worker, settings, roster, hooks)

        purge_soon = partial(self.sweeper.expect, 0)
        self.watches = Watches(shared.worker, self.runtime, settings.log, purge_soon)
        tasks.start_soon(self.watches.run)

        storage = ReplyStorage(records, shared.worker)
        self.replies = Replies(Parts(self.runtime, settings.log, roster, views, storage, tasks))
        hooks.on_notice.append(self.replies.asked_for)
        hooks.on_clear.append(storage.on_clear)

        self.inbox = Inbox(records, settings, tasks)
        hooks.on_receive.append(self.inbox.receive)
        hooks.on_wake.append(self.inbox.wake_with_commit)
        hooks.on_clear.append(self.inbox.on_clear)
        hooks.before_commit.append(release_held_posts)
        if settings.on_post is not None:
            dispatcher = Dispatcher(records, roster, self.replies.handle)
            tasks.start_soon(dispatcher.run)

        if settings.summarizer is not None:
            summaries = Summaries(settings, roster, views, tasks, settings.summarizer)
            hooks.after_commit.append(summaries.after_commit)

        staging = Staging(shared.worker, settings, self.catalog, self.handovers)
        self.transfer = Transfer(views, self.catalog, self.inbox, staging)


@asynccontextmanager
async def open_engine(settings: Settings, runtime: Runtime) -> AsyncIterator[Engine]:
    worker_id, clock, hooks = new_worker_id(), settings.clock, Hooks()
    on_error = partial(settings.log.error, "store_failed")
    async with settings.store._open(worker_id, lambda: heartbeat.hurry(), on_error) as opened:
        store = cast(WholeMessages, FilesApart(opened))
        worker = Worker(worker_id, store, clock._wall)
        heartbeat: Heartbeat = Heartbeat(
            worker, settings.store._lease, runtime, clock._follow, hooks.notice_has_come
        )
        deadlines, views = Deadlines(clock, runtime), Views(worker, settings.retention)
        shared = Shared(settings, runtime, worker, deadlines, views, Annotations(worker), hooks)
        async with anyio.create_task_group() as tasks:
            await heartbeat.beat()  # a lease in the name of an unknown worker would have lapsed
            tasks.start_soon(heartbeat.run, settings.store._durable)
            await tasks.start(deadlines.run)
            engine = Engine(shared, store, tasks)
            try:
                yield engine
                engine.watches.close()
                engine.replies.let_readers_go()
                await engine.roster.shut_down()
            finally:
                await engine.roster.cancel_all()
                await engine.replies.see_out()
                await engine.watches.see_out()
                tasks.cancel_scope.cancel()
        # A heartbeat of zero length makes any lease that could not be released lapse at once.
        with anyio.move_on_after(_DEPARTURE_SECONDS), suppress(ActorsError):
            await store.heartbeat(worker_id, 0)
