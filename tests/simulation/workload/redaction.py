"""Redacting a message, and then looking for its text wherever it could have stayed."""

from actors import MessageUnavailable
from tests.simulation.machine.names import texts_in
from tests.simulation.model.history import RESULT
from tests.simulation.workload import catalog, reads, replies, turns

_LOOKS = reads.get, reads.peek, reads.transcript, reads.export, catalog.search
_LOOKS += replies.follow, turns.turn


async def redact(call):
    text, id = _some_message(call)

    def result(state):
        return (
            [state.seen_by(call.process).redacted(text)] if text in state.history.stored() else []
        )

    try:
        with call.intending("redact", result):
            await call.chats.redact(*call.names, id)
    except MessageUnavailable:
        call.check_was_missing(text)
        raise
    left = texts_in(call.world.database.dump()) & call.conversation.state.secrets
    is_unreachable = call.conversation.is_removed  # and its rows may await their erasure
    call.require(not left or is_unreachable, "redacted text is in a table", left)
    for look in call.chance.sample(_LOOKS, 3):
        call.bring_about(look)


def _some_message(call):
    history = call.conversation.state.history
    nodes = {text: history.nodes[text] for text in history.stored()}
    of_tools = [text for text, node in nodes.items() if node.calls or node.kind == RESULT]
    if of_tools and call.chance.random() < 0.6:
        text = call.chance.choice(of_tools)
        return text, call.conversation.ids[text]
    return call.some_message()
