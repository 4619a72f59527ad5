"""The writes that are not turns."""

from actors import ActorsError, AlreadyCommitted, CommitUnknown, Message, MessageUnavailable
from tests.simulation.model.history import ANSWER, QUESTION
from tests.simulation.model.state import Post


async def add(call):
    question, answer, (key, digest) = call.world.text(), call.world.text(), call.some_key()

    def result(state):
        history = state.history.added(question, QUESTION).added(answer, ANSWER).evicted()
        return None if digest in state.keys else state.with_history(history).with_key(digest)

    messages = Message.user(question), Message.assistant(answer)
    try:
        with call.intending("add", result):
            stored = await call.chats.add(*call.names, *messages, key=key)
    except AlreadyCommitted:
        call.check_key_was_used(digest)
        raise
    call.require(stored[-1].id == call.conversation.ids.get(answer), "add gave the wrong id")


async def clear(call):
    now = call.world.loop.time_ns()
    with call.intending("clear", lambda state: state.cleared(now)):
        await call.chats.clear(*call.names)


async def switch_branch(call):
    text, id = call.some_message()
    history = call.conversation.state.history
    elsewhere = [other for other in history.stored() if other not in history.transcript()]
    if elsewhere and call.chance.random() < 0.7:  # or it would seldom change anything
        text = call.chance.choice(elsewhere)
        id = call.conversation.ids[text]

    def result(state):
        if text not in state.history.stored():
            return None
        return state.with_history(state.history.switched_to(text))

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
        return state.updated(changes, text) if text in (None, *state.history.stored()) else None

    try:
        with call.intending("metadata", result):
            await call.chats.update_metadata(*call.names, changes, message_id=id)
    except MessageUnavailable:
        call.check_was_missing(text)
        raise


async def post(call):
    conversation, (key, digest) = call.conversation, call.some_key()
    texts = tuple(call.world.text() for _ in range(call.chance.choice([1, 1, 2])))
    posted = conversation.posts[texts] = Post(texts, call.world.loop.time_ns(), digest)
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
