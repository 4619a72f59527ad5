"""The writes that are not turns."""

from actors import ActorsError, AlreadyCommitted, CommitUnknown, Message, MessageUnavailable
from tests.simulation.model.history import ANSWER, QUESTION
from tests.simulation.model.state import Clear, Post


async def add(call):
    question, answer, (key, digest) = call.world.text(), call.world.text(), call.some_key()

    def result(state):
        history = state.seen_by(call.process).history
        history = history.added(question, QUESTION).added(answer, ANSWER).evicted()
        return [] if digest in state.keys else [state.with_history(history).with_key(digest)]

    messages = Message.user(question), Message.assistant(answer)
    try:
        with call.intending("add", result):
            stored = await call.chats.add(*call.names, *messages, key=key)
    except AlreadyCommitted:
        call.check_key_was_used(digest)
        raise
    call.require(stored[-1].id == call.conversation.ids.get(answer), "add gave the wrong id")


async def clear(call):
    asked = Clear(call.world.loop.time_ns(), call.process, call.conversation.state)

    def results(state):
        return asked.results(state.seen_by(call.process))

    with call.intending("clear", results):
        await call.chats.clear(*call.names)


async def switch_branch(call, to=None):
    text, id = (to, call.conversation.ids[to]) if to else call.some_message()
    history = call.conversation.state.history
    elsewhere = [other for other in history.stored() if other not in history.transcript()]
    if elsewhere and not to and call.chance.random() < 0.7:  # or it would seldom change anything
        text = call.chance.choice(elsewhere)
        id = call.conversation.ids[text]

    def result(state):
        history = state.seen_by(call.process).history
        return (
            [state.with_history(history.switched_to(text))] if text in history.reachable() else []
        )

    try:
        with call.intending("switch", result):
            await call.chats.switch_branch(*call.names, id)
    except MessageUnavailable:
        call.check_was_missing(text)
        raise


async def update_metadata(call):
    text, id = call.some_message() if call.chance.random() < 0.4 else (None, None)
    changes = {call.chance.choice("xyz"): None if call.chance.random() < 0.2 else call.world.text()}

    def result(state):
        return [state.updated(changes, text)] if text in (None, *state.history.stored()) else []

    try:
        with call.intending("metadata", result):
            await call.chats.update_metadata(*call.names, changes, message_id=id)
    except MessageUnavailable:
        call.check_was_missing(text)
        raise


async def post(call):
    conversation, (key, digest) = call.conversation, call.some_key()
    texts = tuple(call.world.text() for _ in range(call.chance.choice([1, 1, 2])))
    posted = conversation.posts[texts] = Post(
        texts, call.world.loop.time_ns(), digest, call.process, call.owner
    )
    try:
        is_new = await call.chats.post(*call.names, *map(Message.user, texts), key=key)
    except CommitUnknown:
        raise
    except ActorsError:
        call.require(conversation.posts.pop(texts, None), "a post failed, but arrived")
        raise
    call.require(
        is_new == (conversation.posts.pop(texts, None) is None), "post gave a wrong answer"
    )
    if is_new:
        return None
    call.saw(True, lambda state: posted.key in state.post_keys, "a post's key")
    return "repeated"
