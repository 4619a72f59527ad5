"""Starting a reply, and following one from any worker."""

from actors import ActorsError
from actors._engine.names import key_digest
from actors._leases.tickets import Ticket
from tests.simulation.machine.names import name_of_message
from tests.simulation.machine.troubles import befall
from tests.simulation.workload.turns import check_failed, planned


async def start(call, choices=None, decisions=None):
    with planned(call, choices, decisions) as (body, options):
        reply = await call.chats.start(*call.names, body.reply, **options)
    lease = call.conversation.leases[reply.id]
    if reply.id in call.conversation.replies and lease is not body.lease:
        call.world.note("reply: found again by its key")
        is_same = lease.draft is None or lease.key == key_digest(options["key"])
        call.require(options["key"] and is_same, "start returned another's reply")
    call.conversation.replies.append(reply.id)
    if call.chance.random() < 0.6:
        _follow_at_once(call)
    return await _read(call, reply, 0)


def _follow_at_once(call):
    """As after a reload. Left to chance, a follower would seldom see a reply's worker freeze."""
    world = call.world
    call.bring_about(follow)
    if world.is_taking_calls and call.chance.random() < 3 * world.scenario.trouble_rate:
        befall(world, call.process, "freeze")


async def follow(call):
    conversation, after, seen = call.conversation, None, 0
    if conversation.replies and call.chance.random() < 0.5:
        wanted = call.chance.choice(conversation.replies[-2:])
        lease = conversation.leases[wanted]  # which may have sent nothing until its body begins
        seen = call.chance.randint(0, len(lease.events) if lease.draft else 0)
        after = f"{wanted}.{seen}"
    reply = await call.chats.follow(*call.names, after=after)
    if reply is None:
        return "nothing to follow"
    is_local = conversation.leases[reply.id].process is call.process
    if not (after and reply.id == wanted):
        held = [Ticket.parse(row.holder).id for row in call.span.rows()]
        call.require(is_local or reply.id in held, "follow found a reply that was not running")
        seen = 0
    elif seen:
        call.world.note("reply: resumed")
    outcome = await _read(call, reply, seen)
    if is_local:
        return "followed here"
    return f"elsewhere, {outcome}"


async def _read(call, reply, seen):
    lease, events = call.conversation.leases[reply.id], []
    # A worker that has been cut off serves its own running reply until it hears of that.
    is_behind = lease.process is call.process and call.world.has_had_trouble
    is_behind = is_behind and not lease.ending
    states = call.conversation.states[lease.since :]
    is_theirs = call.owner in [state.owner for state in states]
    call.require(is_theirs, "an old owner was given a later owner's reply")
    try:
        async for event in reply.events():
            if not is_behind:
                call.check_has_no_secret(event.data, "a reply")
            events.append(_in_short(event.data))
            call.require(event.id == f"{reply.id}.{seen + len(events)}", "an event's id is wrong")
        ending = await reply.wait()
    except ActorsError as error:
        if type(error) is not ActorsError:
            raise
        was_erased = call.conversation.lost_its_replies_since(lease.since)
        call.require(was_erased, "a reply was erased too soon", error)
        return "erased"
    finally:
        expected = lease.events[seen : seen + len(events)]
        call.require(events == expected, "events were lost or repeated", events, expected)
    # A reply that was revoked before its body began may not have sent its decisions.
    if lease.draft and ending.outcome not in ("lease_lost", "unavailable"):
        call.require(events == lease.events[seen:], "a reply's last events are missing")
    if lease.draft:
        parent_id = call.conversation.ids.get(lease.parent)
        call.require(reply.parent_id == parent_id, "a reply has the wrong parent")
    _check_ending(call, lease, ending)
    return ending.outcome


def _in_short(data):
    """Of the engine's own events, the model knows only the types."""
    return data.get("type", data) if isinstance(data, dict) else data


def _check_ending(call, lease, ending):
    texts = [name_of_message(message, call.conversation.ids) for message in ending.messages]
    now = call.world.loop.time_ns()
    call.require(set(texts) <= set(lease.saved), "a reply lists what it never stored")
    if ending.outcome == "completed":
        call.require(lease.ending == "turn", "a reply completed, but was not stored")
        kept = [] if call.span.may_have_gone(now) else call.conversation.state.history.stored()
        missing = [text for text in lease.saved if text in kept and text not in texts]
        call.require(not missing, "a reply does not list what it stored", missing)
    elif ending.outcome == "lease_lost":
        call.require(call.world.has_had_trouble, "a healthy worker's reply was lost")
        is_fenced = call.conversation.lease is not lease or call.conversation.is_removed
        call.require(is_fenced, "a reply was reported lost while it could still commit")
        lease.is_closed = True
    elif ending.outcome == "unavailable":
        owners = {state.owner for state in call.conversation.states[lease.since :]}
        call.require(
            call.span.may_have_gone(now) or len(owners) > 1, "a live conversation seemed gone"
        )
    elif ending.outcome != "failed":
        call.require(lease.ending != "turn", "a reply was cut short, but stored whole")
    if ending.error is not None and lease.draft:
        check_failed(call, lease, ending.error)
