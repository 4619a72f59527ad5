"""People who decide the calls that wait, some of them twice and some too late."""

from actors import CallUnavailable, Decision, Supervisor
from tests.simulation.model.calls import ANSWERS, Choice
from tests.simulation.workload import replies, turns, writes
from tests.simulation.workload.tools import shown


async def decide(call):
    """Only for a conversation in which a call has waited."""
    choices = _some_choices(call)

    async def click_again(other):
        return await _click(other, choices)

    if call.chance.random() < 0.4:
        call.bring_about(click_again)
    return await _click(call, choices)


async def look_away(call):
    """To another branch and back, which must leave a call waiting."""
    leaf = call.conversation.state.history.head
    await writes.switch_branch(call)
    await writes.switch_branch(call, leaf)


async def decide_all(call):
    history = call.conversation.state.history
    choices = [_choice(call, name, history.waits[name]) for name in history.awaiting()]
    return await (_click(call, choices) if choices else awaiting(call))


async def _click(call, choices):
    ids = {name: wait.id for name, wait in call.conversation.waited.items()}
    decisions = {ids[choice.call]: _decision(choice) for choice in choices}
    enter = call.chance.choice([turns.turn, replies.start])
    return await enter(call, frozenset(choices), decisions)


def _some_choices(call):
    """A page may still show any call that has ever waited."""
    chance, waited = call.chance, call.conversation.waited
    names = call.conversation.state.history.awaiting()
    if not names or chance.random() < 0.2:
        names = list(waited)
    names = chance.sample(names, min(len(names), chance.choice([1, 1, 2, 3])))
    return [_choice(call, name, waited[name], mistake_rate=0.1) for name in names]


def _choice(call, name, wait, mistake_rate=0):
    kinds = ["approve", *ANSWERS]
    if call.chance.random() >= mistake_rate:
        kinds = [kind for kind in kinds if ANSWERS[kind] == wait.waiting_for]
    kind = call.chance.choice(kinds)
    return Choice(name, kind, "" if kind == "approve" else call.world.text())


def _decision(choice):
    if choice.kind == "approve":
        return Decision.approve()
    return getattr(Decision, choice.kind)(choice.text)


async def awaiting(call):
    seen = shown(await call.chats.awaiting(*call.names))
    call.saw(seen, lambda state: state.history.shown_waits(), "the calls that wait")


async def restore(call):
    """A copy carries no live approval on any branch. It goes to a store of its own, which nothing
    else uses, since the model knows only conversations that began empty."""
    data, waited = await call.chats.export(*call.names), dict(call.conversation.waited)
    marked = [item["id"] for item in data["messages"] if item.get("calls_not_run")]
    if not marked:
        return "nothing waited"
    async with Supervisor(keep_transcript=True, window=None) as chats:
        copy = call.owner, await chats.restore(call.owner, data)
        for id in None, *marked:
            if id:
                await chats.switch_branch(*copy, id)
            waits = await chats.awaiting(*copy) or (await chats.info(*copy)).awaiting
            call.require(not waits, "a call waits in a restored copy")
            for wait in waited.values():
                try:
                    async with chats.turn(*copy, decisions={wait.id: Decision.approve()}):
                        call.require(False, "a call was approved in a restored copy")
                except CallUnavailable:
                    pass
    return "closed its calls"
