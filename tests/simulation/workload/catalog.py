"""Creating, listing, searching, transferring and deleting conversations, and reading stats."""

from contextlib import contextmanager

from actors import ActorsError, CapacityReached, CommitUnknown, NameTaken
from tests.simulation.machine.names import MARKER, texts_in
from tests.simulation.model.conversation import Span
from tests.simulation.scenario import MAX_CONVERSATIONS, MAX_PER_OWNER, OWNERS
from tests.simulation.workload import reads, replies, turns, writes
from tests.simulation.workload.call import Call

_AFTER_A_TRANSFER = reads.get, reads.peek, reads.export, replies.follow, turns.turn, writes.post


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
    is_its_own = call.owner in _owners_since(spans, found) and found.name == name
    call.require(is_its_own, "a name led to another's id")
    call.require(
        id not in spans or spans[id].may_have_been_there(call.world.lag), "a name led to a dead id"
    )
    return "created" if found.states[0].metadata == metadata else "found"


async def conversations(call):
    spans = _spans(call)
    listed = {item.id: item for item in (await call.chats.conversations(call.owner)).items}
    for id, conversation in call.world.oracle.conversations.items():
        if call.owner not in _owners_since(spans, conversation):
            call.require(id not in listed, "a stranger's conversation was listed")
        elif id in spans and id in listed:
            call.require(
                spans[id].may_have_been_there(call.world.lag), "a dead conversation was listed"
            )
            possible = [bool(state.history.awaiting()) for state in spans[id].states()]
            call.require(listed[id].awaiting in possible, "a listing is wrong that a call waits")
        elif id in spans:
            call.require(spans[id].may_have_gone(call.world.loop.time_ns()), "one was not listed")


async def search(call):
    call.conversation = None  # anyone may search, whichever conversation prompted it
    spans = _spans(call)
    for hit in (await call.chats.search(call.owner, MARKER, limit=100)).items:
        found = call.world.oracle.conversations[hit.conversation_id]
        call.require(call.owner in _owners_since(spans, found), "a stranger's message was found")
        call.require(hit.message_id in found.ids.values(), "a hit is no message")
        if secrets := found.id in spans and spans[found.id].states()[0].secrets:
            call.world.note("after a redaction: a search")
            # The end of a snippet may cut a number short.
            whole = texts_in(hit.snippet.rpartition(" ")[0] or hit.snippet)
            call.require(not whole & secrets, "redacted text was found", hit.snippet)


async def transfer(call):
    others = [owner for owner in OWNERS if owner != call.owner]
    to = call.owner if call.chance.random() < 0.05 else call.chance.choice(others)
    if call.chance.random() < 0.1:  # or the new owner would seldom be at the cap
        await _fill_up(call, to)
    spans, name = _spans(call), call.conversation.name
    call.world.traffic.tempt_fate(call.process)
    try:
        with call.intending("transfer", lambda state: [state.given_to(to)]):
            await call.chats.transfer(*call.names, to)
    except NameTaken:
        names = [each.name for each in _owned_since(call, spans, to)]
        call.require(name and name in names, "a name that is free was taken")
        raise
    except CapacityReached:
        is_full = len(_owned_since(call, spans, to)) >= MAX_PER_OWNER
        call.require(is_full, "a transfer was refused under the cap")
        raise
    call.bring_about(call.chance.choice(_AFTER_A_TRANSFER))
    call.bring_about(call.chance.choice(_AFTER_A_TRANSFER), to)


async def delete(call):
    with _deleting(call, call.conversation.id):
        await call.chats.delete(*call.names)
    call.require(call.conversation.is_removed, "a deleted conversation is still there")


async def delete_all(call):
    oracle = call.world.oracle
    removed, spans = oracle.conversations.keys() - oracle.present.keys(), _spans(call)
    with _deleting(call, None):
        count = await call.chats.delete_all(call.owner)
    owned = {id for id, span in spans.items() if span.owners() == {call.owner}} - removed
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


async def _fill_up(call, owner):
    for _ in range(MAX_PER_OWNER):
        await Call(call.world, call.process, owner, None).make(create)


def _owners_since(spans, conversation):
    """All who have owned it since `spans` began."""
    span = spans.get(conversation.id)
    return {state.owner for state in (span.states() if span else conversation.states)}


def _owned_since(call, spans, owner):
    """All that they have had since then, but for the one that the call is about."""
    known = call.world.oracle.conversations.values()
    there = [c for c in known if not (c.id in spans and spans[c.id].was_removed)]
    return [c for c in there if c is not call.conversation and owner in _owners_since(spans, c)]


@contextmanager
def _creating(call, name):
    oracle, metadata = call.world.oracle, {"made by": call.world.text()}
    removed = {id for id in oracle.conversations if id not in oracle.present}
    asked, spans = (call.owner, name, metadata), _spans(call)
    oracle.creations.append(asked)
    try:
        yield metadata
    except CapacityReached:
        is_full = len(oracle.conversations) - len(removed) >= MAX_CONVERSATIONS
        is_full = is_full or len(_owned_since(call, spans, call.owner)) >= MAX_PER_OWNER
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
