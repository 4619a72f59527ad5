"""What the engine calls by itself: the inbox's handler, and the summarizer."""

import asyncio
from functools import partial

from tests.simulation.machine.loop import PROCESS
from tests.simulation.machine.names import name_of_message, texts_in
from tests.simulation.model.conversation import Intent
from tests.simulation.workload.body import Body
from tests.simulation.workload.call import ModelFailed


def handle_posts(world, turn):
    conversation = world.oracle.conversations[turn.conversation_id]
    body, kind = Body(world, conversation), world.chance.choice(["coroutine", "generator"])
    world.note(f"handler: {kind}", conversation, PROCESS.get())
    if kind == "coroutine":
        return body.run(turn)
    conversation.replies.append(turn._state.lease_id)
    return body.reply(turn)


async def summarize(world, due):
    """A summary quotes all that it was made from, so one that outlives a redaction shows."""
    conversation = world.oracle.conversations[due.conversation_id]
    quoted = texts_in([due.summary, *(message.to_dict() for message in due.messages)])
    text = world.text() + " ".join(sorted(quoted))
    asked = tuple(name_of_message(m, conversation.ids) for m in due.messages), due.summary
    texts, process = asked[0], PROCESS.get()
    histories = [state.seen_by(process).history for state in conversation.states]
    bases = [h for h in histories if (h.due()[: len(texts)], h.summary_on_branch()) == asked]
    world.require(
        0 < len(texts) <= world.scenario.limits["MOST_MESSAGES"], "a slice's size is wrong"
    )
    world.require(bases, "the summarizer was given what was never due", asked)
    world.note("summarizer: called", conversation, PROCESS.get(), asked)
    world.traffic.redact_soon(conversation)
    await asyncio.sleep(world.chance.random() * world.chance.choice([0, 0.1, 0.5]))
    luck = world.chance.random()
    if luck < 0.1 and world.is_taking_calls:
        world.note("summarizer: failed")
        if luck < 0.05:
            raise ModelFailed
        return " "
    result = partial(_summarized, process, text, texts, bases)
    if not result(conversation.state):
        world.note("summarizer: outdated")
    conversation.intents.append(Intent("summary", PROCESS.get(), result))
    return text


def _summarized(process, text, covered, bases, state):
    history = state.seen_by(process).history
    results = (history.summarized(text, basis, covered) for basis in reversed(bases))
    return [state.with_history(result) for result in results if result]
