"""Looks at what the public API does not show, for tests that are otherwise about behaviour."""

import json

from actors._history.log.entries import message_id
from actors._history.log.posts import packed
from actors._history.message import from_stored_form, stored_form
from actors.integrations.web._routes import _ROUTES
from actors.stores._durable.cipher import Cipher
from actors.stores._durable.dumps import SEALED_COLUMNS
from actors.stores._protocol import SLICE_CONVERSATIONS, SLICE_MESSAGES, DueSearch, RecordEdit
from actors.stores._steps import Claim, Commit, Swap

CONVERSATIONS_IN_A_SLICE, MESSAGES_IN_A_SLICE = SLICE_CONVERSATIONS, SLICE_MESSAGES


def backend_of(chats):
    """The open store, whose methods a test can replace."""
    return chats._lifespan.running.store


def engines_store(chats):
    """The store as the engine calls it."""
    return chats._lifespan.engine().store


def is_claim(step):
    return isinstance(step, Claim)


def is_commit(step):
    return isinstance(step, Commit)


def is_stop(step):
    return isinstance(step, Swap) and ".stopped." in step.become


def erases_records(request):
    return isinstance(request, RecordEdit) and bool(request.change.erase)


async def due_records(chats, clock, kinds):
    """What a worker's search for due work finds now."""
    now = clock._wall()
    return await backend_of(chats).find_due(DueSearch(sorted(kinds), now, now, "nothing", 10))


def pass_time_with_no_alarm(clock, seconds):
    """Moves a `ManualClock` on, and wakes nothing that sleeps on it."""
    clock._now += seconds * 10**9


def sealed_columns():
    """The table and the column of everything that a key encrypts."""
    return [(table, column) for table, column, *_ in SEALED_COLUMNS]


def header_of_key(key):
    """The bytes, in hex, that begin each value that is encrypted under the key."""
    return Cipher([key]).headers[0].hex()


def default_message_id(cid, position):
    return message_id(cid, position)


def size_in_the_inbox(messages):
    return len(packed(messages))


def message_stored_as(role, wire, format):
    return from_stored_form([role, wire, format, None])


def reloaded(message):
    """The message, as it is after a database has stored it."""
    return from_stored_form(json.loads(json.dumps(stored_form(message))))


def served_routes():
    return {f"{method} /{path}" for path, methods in _ROUTES.items() for method in methods}


def backend_of_memory(store):
    """What every supervisor on a `MemoryStore` calls, even before any has opened it."""
    return store._backend


def opened(store, on_error):
    """Opens a store with no supervisor, and gives its background errors to `on_error`."""
    return store._open("w", lambda: None, on_error)


def is_waiting_for_a_lease(chats):
    return any(actor.is_in_line() for actor in chats._roster().actors.values())


def shutdown_probe(chats):
    """A function that says whether the shutdown has reached all of the supervisor's actors."""
    roster = chats._roster()
    return lambda: all(actor._shut_out for actor in roster.actors.values())


def cutoff_probe(chats, owner, cid):
    """A function that says whether a queued clear knows yet which posts came before it."""
    cutoff = chats._lifespan.running.inbox._cutoffs[owner, cid]
    return lambda: cutoff._number is not None


def metadata_locks(chats):
    return chats._lifespan.engine().annotations._locks


def cached_states(chats):
    return chats._lifespan.running.roster._cache


def reply_storage_of(chats):
    """What publishes the supervisor's replies to other workers."""
    return chats._lifespan.engine().replies._storage


def feed_of(reply):
    """What holds a reply's events in the worker that runs it."""
    return reply._feed
