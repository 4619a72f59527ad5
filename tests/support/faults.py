"""Reaches inside the library to make a step fail or wait, or to count how often it is taken.

Each `around_...` function calls `await wrapper(step)` in place of one of the library's steps. The
wrapper takes the real step, if it wants to, with `await step()`.
"""

from functools import partial

import anyio

from actors import StoreError
from actors._engine.catalog.catalog import Catalog
from actors._features.erasure.sweeper import Sweeper
from actors._features.files.store import FilesApart
from actors._features.inbox.attempts import Attempt
from actors._features.inbox.inbox import Inbox
from actors._features.replies.storage import ReplyStorage
from actors._history.log import matching
from actors._leases.heartbeat import Heartbeat
from actors._leases.tickets import Ticket
from actors._leases.worker import Worker
from actors.stores import MemoryStore
from actors.stores._durable.admin import Admin
from actors.stores._durable.backend import _Durable
from actors.stores._durable.codec import Codec
from actors.stores._durable.lane import Lane
from actors.stores._memory.backend import Memory
from actors.stores._protocol import Beat, Deletion, Locked, Unreachable
from tests.support import until
from tests.support.inside import backend_of

DATABASE_FAILURES = [Unreachable, Locked]


def _around(monkeypatch, owner, name, wrapper):
    real = getattr(owner, name)

    async def wrapped(*arguments, **options):
        return await wrapper(partial(real, *arguments, **options))

    monkeypatch.setattr(owner, name, wrapped)


def _noting(monkeypatch, owner, name, note):
    """A list that gains `note(*arguments)` at each call."""
    notes, real = [], getattr(owner, name)

    def noting(*arguments):
        notes.append(note(*arguments))
        return real(*arguments)

    monkeypatch.setattr(owner, name, noting)
    return notes


def around_inbox_reads(monkeypatch, wrapper):
    _around(monkeypatch, Inbox, "waiting", wrapper)


def around_listing_reads(monkeypatch, wrapper):
    _around(monkeypatch, Catalog, "_list", wrapper)


def around_file_reads(monkeypatch, wrapper):
    _around(monkeypatch, FilesApart, "_records", wrapper)


def around_log_reads(monkeypatch, wrapper):
    """Only in a database."""
    _around(monkeypatch, _Durable, "read_log", wrapper)


def around_record_writes(monkeypatch, wrapper):
    """Only in a database."""
    _around(monkeypatch, _Durable, "edit_records", wrapper)


def around_reads_without_a_lease(monkeypatch, wrapper):
    _around(monkeypatch, Worker, "read", wrapper)


def around_the_start_of_attempts(monkeypatch, wrapper):
    """The step is the last before `on_post` is given its turn."""
    _around(monkeypatch, Attempt, "before_grant", wrapper)


def after_rekey_reads(monkeypatch, column, action):
    """Lets a worker act between `rekey`'s reading of a batch and its writing."""

    async def cells(self, which, after, header=b"", read=Admin.cells):
        found = await read(self, which, after, header)
        if which[:2] == column and not header:
            await action()
        return found

    monkeypatch.setattr(Admin, "cells", cells)


def refuse_commits(monkeypatch, why):
    """Every commit raises `StoreError(why)`. The list that is returned grows with each."""

    async def refuse(*_):
        refused.append(None)
        raise StoreError(why)

    refused = []
    monkeypatch.setattr(Worker, "commit", refuse)
    return refused


def forbid_file_reads(monkeypatch):
    monkeypatch.delattr(FilesApart, "_records")


def forget_failed_attempts(monkeypatch):
    """Nothing is written after `on_post` fails, as if its worker had died."""

    async def write_nothing(self, is_shutdown):
        pass

    monkeypatch.setattr(Attempt, "after_failure", write_nothing)


def hold_back_endings(monkeypatch, released):
    """No reply's ending is published until the event `released` is set."""

    async def late(storage, heading, progress, *arguments, **options):
        if progress.outcome is not None:
            await released.wait()
        await publish(storage, heading, progress, *arguments, **options)

    publish = ReplyStorage.publish
    monkeypatch.setattr(ReplyStorage, "publish", late)


def ignore_news_of_leases(monkeypatch):
    """No worker hears that another has stopped one of its turns."""
    monkeypatch.setattr(Heartbeat, "_review", lambda *_: anyio.sleep(0))


def freeze_heartbeat(chats):
    async def silence(worker, lease):
        return Beat(None, ())

    backend_of(chats).heartbeat = silence


async def take_lease_from(loser, other, cid):
    def worker_of(chats):
        return chats._lifespan.engine().roster.shared.worker

    [ticket] = worker_of(loser).leases
    await worker_of(other).fence(cid, Ticket.parse(ticket).id)


async def begin_delete_all(chats, owner, now=None):
    """As a worker leaves it that dies before it has erased anything."""
    engine = chats._lifespan.engine()
    now = engine.views.worker.now() if now is None else now
    await engine.store.delete(Deletion(owner.encode(), None, now))


def keep_the_sweeper_asleep(monkeypatch):
    monkeypatch.setattr(Sweeper, "on_alarm", lambda self: None)


class Slices(list):
    """The size of each slice that `delete_all` erases. While `held`, none is erased."""

    held = reached = False

    def __init__(self, monkeypatch):
        async def gated(sweeper, owner, on_erased):
            def note(ids):
                self.append(len(ids))
                on_erased(ids)

            self.reached = True
            await until(lambda: not self.held)
            return await erase_slice(sweeper, owner, note)

        erase_slice = Sweeper._erase_slice
        monkeypatch.setattr(Sweeper, "_erase_slice", gated)


def note_decoded_positions(monkeypatch):
    """The position of each message that is read from a database."""
    return _noting(monkeypatch, Codec, "_entry", lambda *arguments: arguments[-1][0])


def note_messages_that_replace_looks_at(monkeypatch):
    return _noting(monkeypatch, matching, "_content", lambda message: message)


def note_calls_to_the_database(monkeypatch):
    """Every call that has joined a database's queue."""
    return _noting(monkeypatch, Lane, "submit", lambda lane, item, *_: item)


def note_record_writes(monkeypatch, store):
    backend = Memory if isinstance(store, MemoryStore) else _Durable
    return _noting(monkeypatch, backend, "edit_records", lambda backend, edit: edit)


def replace_publishing(monkeypatch, reply, publish):
    monkeypatch.setattr(reply._feed, "_publish", publish)


async def sweep_now(chats):
    await chats._lifespan.engine().sweeper.erase(None, lambda ids: None)


async def close_connections(chats):
    """The store connects anew at its next call."""
    await chats._lifespan.engine().store._database.close()
