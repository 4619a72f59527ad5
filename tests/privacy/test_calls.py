"""No public call shows users' text in a log, a span, an error or a repr.

The calls are found by looking at the classes, and their arguments by the parameters' names. So a
new call is tried here at once, and a new parameter fails these tests until `arguments` has it.
"""

import inspect
from collections.abc import AsyncIterable
from contextlib import AbstractAsyncContextManager
from functools import partial
from itertools import count

import pytest

from actors import Budget, Reply, StoreError, Supervisor, SupervisorClosed, Turn
from tests.privacy.witness import MARKER
from tests.support import A, S, U, photo, store_at, words

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])

# Their results are plain strings, lists or dicts of text, which is what the caller asked for.
RETURN_TEXT = {"export", "metadata", "owner", "prompt", "stream", "summary", "system"}
RETURN_TEXT |= {"keep_partial"}  # a flag, which gives back whatever it was set to
# What the application itself chooses to have logged or observed.
OWN_CHOICE = {"log_failure": {"event", "fields"}, "observe": {"observer"}}

BAD_VALUES = [
    MARKER,
    MARKER * 99,
    f"{MARKER}\ud800",
    MARKER.encode(),
    [MARKER],
    {MARKER: {MARKER}},
    {"role": MARKER, "content": MARKER},
    {"messages": [{"message": MARKER}]},
]
SERIALS = count()
OPEN_CALL = object()  # stands for a call that can only be made once the turn has begun
CALLING = {
    "role": "assistant",
    "tool_calls": [
        {"id": "c", "type": "function", "function": {"name": "f", "arguments": f'"{MARKER}"'}}
    ],
}


class Recorder:
    def on_event(self, event):
        return [event]

    def on_commit(self, occasion):
        return []


def public(cls):
    return [name for name in dir(cls) if not name.startswith("_")]


def parameters(cls, name):
    member = getattr(cls, name)
    if isinstance(member, property):
        return [name] if member.fset else []
    _, *names = inspect.signature(member).parameters
    return [each for each in names if each not in OWN_CHOICE.get(name, ())]


async def action(turn):
    turn.add(U(MARKER))


async def answer(turn=None):
    yield MARKER
    yield {MARKER: MARKER}


async def model():
    yield {"choices": [{"index": 0, "delta": {"content": MARKER}, "finish_reason": "stop"}]}


async def arguments(chats):
    """A good value for each parameter, about a new conversation."""
    unique, metadata = f"{MARKER} {next(SERIALS)}", {MARKER: MARKER}
    cid = await chats.create(MARKER, metadata)
    picture = photo(1, 3000)
    picture["content"].append({"type": "text", "text": MARKER})
    said = S(MARKER), picture, U(MARKER, metadata=metadata), A(MARKER)
    _, shown, _, last = await chats.add(MARKER, cid, *said)
    await chats.post(MARKER, cid, U(MARKER))
    return {
        "owner": MARKER,
        "to": "bob",
        "conversation_id": cid,
        "name": unique,
        "key": unique,
        "messages": U(MARKER),
        "message_id": last.id,
        "instead_of": last.id,
        "metadata": metadata,
        "changes": {unique: MARKER},
        "where": metadata,
        "action": action,
        "answer": answer,
        "items": answer(),
        "add_reply": True,
        "keep_partial": True,
        "if_busy": "wait",
        "timeout": 60,
        "turns": 1,
        "after": None,
        "reply_id": None,
        "cursor": None,
        "limit": 9,
        "newest_first": True,
        "start": last.id,
        "files": False,
        "file_id": shown.files[0].id,
        "query": MARKER,
        "decisions": None,
        "call": OPEN_CALL,
        "output": {MARKER: MARKER},
        "waiting_for": "approval",
        "recorder": Recorder(),
        "stream": model(),
        "event": {MARKER: MARKER},
        "system": MARKER,
        "context": MARKER,
        "budget": Budget(999, words),
        "inline_system": True,
        "keep_thinking": True,
        "format": "anthropic",
        "whole_turns": True,
        "position": 1,
        "message": U(MARKER),
        "summary": "keep",
        "send": lambda item: None,
        "error": LookupError(MARKER),
        "snapshot": lambda: [A(MARKER)],
        "data": {"messages": [{"message": U(MARKER)}], "metadata": metadata},
    }


async def use(witness, target, name, values):
    """Make one call, see it through, and show the witness its result."""
    given = {parameter: values[parameter] for parameter in parameters(type(target), name)}
    if name in ("log_failure", "observe"):
        given |= {"observer": None} if name == "observe" else {"event": "app_failed"}
    if isinstance(getattr(type(target), name), property):
        if given:
            setattr(target, name, *given.values())
        result = getattr(target, name)
    elif "messages" in given:
        key = {option: given.pop(option) for option in ("key", "summary") if option in given}
        given["messages"] = [given["messages"]] if name == "replace" else given["messages"]
        result = getattr(target, name)(*given.values(), **key)
    else:
        result = getattr(target, name)(**given)

    if inspect.isawaitable(result):
        result = await result
    if isinstance(result, AbstractAsyncContextManager):
        async with result as result:
            if isinstance(result, Turn):
                await action(result)
    if isinstance(result, AsyncIterable):
        result = [item async for item in result]
    if isinstance(result, Reply):
        for member in public(Reply):
            await use(witness, result, member, values)
    witness.see(target if name in RETURN_TEXT else (target, result), name)


async def call(witness, chats, cls, name, values):
    if cls is Supervisor:
        await use(witness, chats, name, values)
        return
    async with chats.turn(MARKER, values["conversation_id"]) as turn:
        if values["call"] is OPEN_CALL and "call" in parameters(Turn, name):
            turn.add(CALLING)
            values = values | {"call": turn.open_calls[0]}
        using = use(witness, turn, name, values)
        await (turn.forward(using, values["send"]) if name == "record" else using)


async def error_of(witness, source, attempt):
    try:
        await attempt()
    except Exception as error:
        witness.see(error, source)
        return type(error)


# `delete_all` is last, since it would take the other calls' conversations with it.
CALLS = [(cls, name) for cls in (Supervisor, Turn) for name in public(cls)]
CALLS.sort(key=lambda call: call[1] == "delete_all")


async def test_no_call_reveals_text(witness, store):
    async with witness.worker(store, keep_transcript=True) as chats:
        for cls, name in CALLS:
            await call(witness, chats, cls, name, await arguments(chats))
    assert witness.leaks() == []


@pytest.mark.thorough
async def test_no_call_quotes_a_bad_argument(witness):
    async with witness.worker(keep_transcript=True) as chats:
        for cls, name in CALLS:
            for parameter in parameters(cls, name):
                for bad in BAD_VALUES:
                    values = await arguments(chats) | {parameter: bad}
                    attempt = partial(call, witness, chats, cls, name, values)
                    await error_of(witness, f"{name}({parameter})", attempt)
    assert witness.leaks() == []


@pytest.mark.thorough
@pytest.mark.parametrize("fault", ["refusal", "damage", "shutdown"])
async def test_no_call_reveals_text_when_the_store_fails(witness, location, refuse, damage, fault):
    async with witness.worker(store_at(location), keep_transcript=True) as chats:
        calls = [(cls, name, await arguments(chats)) for cls, name in CALLS]
    if fault == "refusal":
        for table in "conversations", "messages", "records":
            refuse("INSERT", table)
            refuse("DELETE", table)
        refuse("UPDATE", "messages")
    elif fault == "damage":
        damage("conversations", "metadata")
        damage("messages", "body")
        damage("records", "body")

    async def make_each():
        for cls, name, values in calls:
            attempt = partial(call, witness, chats, cls, name, values)
            errors.append(await error_of(witness, name, attempt))

    errors = []
    async with witness.worker(store_at(location), keep_transcript=True) as chats:
        if fault != "shutdown":
            await make_each()
    if fault == "shutdown":
        await make_each()
    expected = SupervisorClosed if fault == "shutdown" else StoreError
    assert [error for error in errors if error and not issubclass(error, expected)] == []
    assert any(errors)
    assert witness.leaks() == []
