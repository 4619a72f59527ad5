"""Taking a turn, and stopping one."""

from contextlib import contextmanager

from actors import (
    ActorsError,
    AlreadyCommitted,
    CallUnavailable,
    CommitUnknown,
    ConversationBusy,
    ConversationUnavailable,
    MessageUnavailable,
    TurnAborted,
)
from actors._leases.tickets import Ticket, is_turn
from tests.simulation.model.calls import Click
from tests.simulation.workload.body import Body
from tests.simulation.workload.call import ModelFailed
from tests.simulation.workload.writes import switch_branch


@contextmanager
def planned(call, choices, decisions):
    """Yields a body and the options for its turn, and checks the reason for a refusal."""
    chance, (key, digest) = call.chance, call.some_key()
    click = choices and Click(call.process, call.owner, choices, digest)
    forks = call.conversation.ids and chance.random() < (
        0.03 if click else call.world.traffic.fork_rate
    )
    text, message_id = call.some_message() if forks else (None, None)
    options = {
        "key": key,
        "keep_partial": chance.random() < 0.5,
        "if_busy": chance.choice(["wait"] * (2 if click else 6) + ["reject", "stop"]),
        "timeout": chance.choice([None] * 9 + [0.1]),
        "instead_of": message_id,
        "decisions": decisions,
    }
    if options["if_busy"] == "stop" and not click:  # a decision never stops a turn
        call.conversation.stops.append(digest)
    body = Body(call.world, call.conversation, digest, options["keep_partial"], text, click)
    try:
        with _clicking(call, click, forks):
            yield body, options
    except AlreadyCommitted:
        call.check_key_was_used(digest)
        raise
    except MessageUnavailable:
        call.check_was_missing(text)
        raise


@contextmanager
def _clicking(call, click, forks):
    """A click that is refused has changed nothing, and never will."""
    if not click or forks:  # an edit closes every call
        yield
        return
    clicks = call.conversation.clicks
    clicks.append(click)
    try:
        yield
    except (AlreadyCommitted, CallUnavailable, ConversationBusy) as error:
        if call.require(click in clicks, "a decision was refused, but stored"):
            clicks.remove(click)
        if isinstance(error, CallUnavailable):
            call.saw(False, lambda state: click.fits(state.history), "a call's not waiting")
        raise


async def turn(call, choices=None, decisions=None):
    with planned(call, choices, decisions) as (body, options):
        try:
            if call.chance.random() < 0.5:
                await call.chats.run(*call.names, body.run, **options)
            else:
                async with call.chats.turn(*call.names, **options) as real:
                    await body.run(real)
        except (ActorsError, ModelFailed) as error:
            if body.lease:
                check_failed(call, body.lease, error)
            raise
    call.require(body.lease.ending == "turn", "a turn was acknowledged, but not stored")
    call.require(
        body.finished_at - call.world.lag < call.conversation.row.deadline, "a late turn was stored"
    )
    if options["instead_of"] and call.chance.random() < 0.6:  # now there is a branch to go back to
        call.bring_about(switch_branch)


def check_failed(call, lease, error):
    if isinstance(error, CommitUnknown):
        return
    call.require(lease.ending != "turn", "a turn failed, but was stored", error)
    lease.is_finished = False  # nor may it be later
    if isinstance(error, ConversationUnavailable) and not call.world.has_had_trouble:
        is_late = call.world.loop.time_ns() >= call.conversation.row.deadline
        call.require(call.conversation.is_removed or is_late, "a running turn was not spared")
    if isinstance(error, TurnAborted) and error.reason == "stopped":
        others = [key for key in call.conversation.stops if key is None or key != lease.key]
        call.require(others, "a turn was stopped by nobody, or by its own retry")
    if isinstance(error, TurnAborted) and error.reason == "lease_lost":
        call.require(call.world.has_had_trouble, "a healthy worker lost its lease")
        lease.is_closed = True
    elif isinstance(error, TurnAborted) and lease.keep_partial:
        has_some = lease.draft.interrupted().new_messages()
        call.require(lease.ending == "partial" or not has_some, "a partial turn was not kept")
        state = call.conversation.state
        if lease.has_saved and not (has_some or call.world.has_had_trouble):
            is_marked = all(marked == state for marked in lease.marked(state))
            has_gone = call.span.may_have_gone(call.world.loop.time_ns())
            call.require(is_marked or has_gone, "what an interrupted turn had saved has no mark")


async def stop(call):
    conversation, reply_id = call.conversation, None
    if conversation.leases and call.chance.random() < 0.3:
        reply_id = call.chance.choice(list(conversation.leases)[-2:])
    conversation.stops.append(None)
    stopped = await call.chats.stop(*call.names, reply_id=reply_id)
    holders = [row.holder for row in call.span.rows()]
    if not stopped:
        ran_on = is_turn(holders[0]) and len(set(holders)) == 1
        is_meant = reply_id in (None, Ticket.parse(holders[0]).id)
        call.require(not (ran_on and is_meant), "stop overlooked a running turn")
        return "nothing to stop"

    # One of its own may be running yet, unaware that it has lost the lease.
    turns = {id: lease for id, lease in conversation.leases.items() if lease.is_turn}
    own = [id for id, lease in turns.items() if lease.process is call.process]
    own = [id for id in own if reply_id in (None, id) and turns[id].ending != "turn"]
    held = [Ticket.parse(holder).id for holder in holders]
    held = [id for id in held if id in turns and reply_id in (None, id)]
    suspects = [turns[id] for id in held + own[-1:]]
    call.world.at_the_end(
        lambda: any(lease.ending != "turn" for lease in suspects), "a stopped turn was stored whole"
    )
    return "stopped elsewhere" if not own else "stopped here"
