"""Reads. Each must show a state that the conversation was in at some moment of the call."""

from actors import Message
from actors._leases.tickets import is_turn
from tests.simulation.machine.names import name_of_message, notes_of, position_of


async def get(call):
    _check_window(call, await call.chats.get(*call.names))


async def peek(call):
    _check_window(call, await call.chats.peek(*call.names))


async def transcript(call):
    newest_first, ids = call.chance.random() < 0.5, call.conversation.ids
    page = await call.chats.transcript(*call.names, limit=1000, newest_first=newest_first)
    items = page.items[::-1] if newest_first else page.items

    def view(state):
        texts = state.history.transcript()
        siblings = [tuple(map(ids.get, state.history.alternatives(text))) for text in texts]
        return state.shown(texts), siblings

    messages = [item.message for item in items]
    call.check_has_no_secret(_in_full(messages), "a transcript")
    seen = _shown(call, messages), [item.alternatives for item in items]
    call.saw(seen, view, "the transcript")


async def inbox(call):
    seen = [message.text for message in await call.chats.inbox(*call.names)]
    call.saw(seen, _posted, "the inbox")


async def info(call):
    found = await call.chats.info(*call.names)
    call.require(found.name == call.conversation.name, "info gave the wrong name")
    call.saw(found.metadata, lambda state: state.metadata, "the metadata")
    call.saw(found.awaiting, lambda state: bool(state.history.awaiting()), "whether a call waits")
    had_turn = any(is_turn(row.holder) for row in call.span.rows())
    call.require(had_turn or not found.busy, "it seemed busy with no turn")


async def export(call):
    data = await call.chats.export(*call.names)
    call.check_has_no_secret(data, "an export")
    ids = call.conversation.ids
    messages = {item["id"]: _exported(item) for item in data["messages"]}
    texts = {id: name_of_message(message, ids, position_of(id)) for id, message in messages.items()}
    notes = {id: notes_of(message) for id, message in messages.items()}
    seen = (
        [(texts[m["id"]], notes[m["id"]], texts.get(m.get("parent_id"))) for m in data["messages"]],
        tuple(texts[id] for id in data["remembered"]),
        data["metadata"],
        data["summary"] and data["summary"]["text"],
    )

    def view(state):
        history = state.history
        wanted = {*history.reachable(), *history.behind()}
        stored = [text for text in history.stored() if text in wanted]
        messages = []
        for text, noted in state.shown(stored):
            ancestors = [other for other in history.path_to(text)[:-1] if other in stored]
            messages.append((text, noted, ancestors[-1] if ancestors else None))
        return messages, history.window, state.metadata, history.summary and history.summary.text

    call.saw(seen, view, "the export")
    # A post that arrives during the call may be there too, but none may be lost or doubled.
    posts = [m["message"]["content"] for post in data["posts"] for m in post["messages"]]
    call.saw((seen[1], posts), lambda state: (state.history.window, _posted(state)), "its inbox")


def _exported(item):
    if item["message"].keys() == {"role", "content"} and type(item["message"]["content"]) is str:
        return Message.user(item["message"]["content"], metadata=item["metadata"])
    return Message.of(item["message"], metadata=item["metadata"])


def _check_window(call, messages):
    call.check_has_no_secret(_in_full(messages), "a window")
    call.saw(_shown(call, messages), lambda state: state.shown(state.history.window), "the window")
    ids = call.conversation.ids
    has_right_ids = all(m.id == ids.get(name_of_message(m, ids)) for m in messages)
    call.require(has_right_ids, "a message has the wrong id")


def _shown(call, messages):
    return [(name_of_message(m, call.conversation.ids), notes_of(m)) for m in messages]


def _in_full(messages):
    return [(message.to_dict(), dict(message.metadata)) for message in messages]


def _posted(state):
    return [text for post in state.inbox for text in post.texts]
