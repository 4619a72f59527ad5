"""Creating, naming, listing and deleting conversations, and asking after the store."""

from contextlib import contextmanager

from actors import ActorsError, CapacityReached, CommitUnknown
from tests.simulation.model.conversation import Span
from tests.simulation.scenario import MAX_CONVERSATIONS, MAX_PER_OWNER


async def create(call):
    with _creating(call, None) as metadata:
        id = await call.chats.create(call.owner, metadata)
    first = call.world.oracle.conversations[id].states[0]
    call.require(first.metadata == metadata, "create gave another's id")


async def get_or_create(call):
    name, spans = call.chance.choice(["home", "work"]), _spans(call)
    with _creating(call, name) as metadata:
        id = await call.chats.get_or_create(call.owner, name, metadata)
    found = call.world.oracle.conversations[id]
    call.require((found.owner, found.name) == (call.owner, name), "a name led to another's id")
    call.require(
        id not in spans or spans[id].may_have_been_there(call.world.lag), "a name led to a dead id"
    )
    return "created" if found.states[0].metadata == metadata else "found"


async def conversations(call):
    spans = _spans(call)
    listed = {item.id: item for item in (await call.chats.conversations(call.owner)).items}
    for id, conversation in call.world.oracle.conversations.items():
        if conversation.owner != call.owner:
            call.require(id not in listed, "a stranger's conversation was listed")
        elif id in spans and id in listed:
            call.require(
                spans[id].may_have_been_there(call.world.lag), "a dead conversation was listed"
            )
            possible = [bool(state.history.awaiting()) for state in spans[id].states()]
            call.require(listed[id].awaiting in possible, "a listing is wrong that a call waits")
        elif id in spans:
            call.require(spans[id].may_have_gone(call.world.loop.time_ns()), "one was not listed")


async def delete(call):
    with _deleting(call, call.conversation.id):
        await call.chats.delete(*call.names)
    call.require(call.conversation.is_removed, "a deleted conversation is still there")


async def delete_all(call):
    oracle = call.world.oracle
    removed = {id for id in oracle.conversations if id not in oracle.present}
    owned = {id for id, c in oracle.present.items() if c.owner == call.owner}
    with _deleting(call, None):
        count = await call.chats.delete_all(call.owner)
    call.require(not owned & oracle.present.keys(), "delete_all left one")
    gone = [c for id, c in oracle.conversations.items() if id not in removed and c.is_removed]
    gone = [c for c in gone if c.owner == call.owner]
    call.require(count <= len(gone), "delete_all counted too many")
    unerased = owned.intersection(call.world.database.awaiting_erasure())
    call.require(not unerased, "delete_all returned before it had erased them")
    call.world.note(f"delete_all: {'several' if count > 1 else 'one or none'}")


async def ping(call):
    await call.chats.ping()


def _spans(call):
    now = call.world.loop.time_ns()
    return {id: Span(each, now) for id, each in call.world.oracle.conversations.items()}


@contextmanager
def _creating(call, name):
    oracle, metadata = call.world.oracle, {"made by": call.world.text()}
    removed = {id for id in oracle.conversations if id not in oracle.present}
    asked = call.owner, name, metadata
    oracle.creations.append(asked)
    try:
        yield metadata
    except CapacityReached:
        owners = [c.owner for id, c in oracle.conversations.items() if id not in removed]
        is_full = len(owners) >= MAX_CONVERSATIONS or owners.count(call.owner) >= MAX_PER_OWNER
        call.require(is_full, "it was refused under the caps")
        call.require(asked in oracle.creations, "it was refused, but created")
        raise


@contextmanager
def _deleting(call, id):
    deletions, asked = call.world.oracle.deletions, (call.process, call.owner, id)
    deletions.append(asked)
    try:
        yield
    except CommitUnknown:
        raise  # as after a cancellation, it may yet happen
    except ActorsError:
        deletions.remove(asked)
        raise
    deletions.remove(asked)
