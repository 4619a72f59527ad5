import base64
import contextvars
import os
import random
import socket
import time
import traceback

import anyio
import pytest

from actors import Message, MessageWindow, Supervisor
from actors.stores import PostgresStore, SQLiteStore

U, A, S = Message.user, Message.assistant, Message.system
PATIENCE = 30  # only so that a broken test fails rather than hangs


def texts(messages):
    return [message.text for message in messages]


def photo(seed, size=3 * 10**6):
    data = base64.b64encode(random.Random(seed).randbytes(size)).decode()
    part = {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{data}"}}
    return {"role": "user", "content": [part]}


def words(text):
    return len(text.split())


async def until(condition):
    with anyio.fail_after(PATIENCE):
        spins = 0
        while not condition():
            spins += 1
            await anyio.sleep(0 if spins < 100 else 0.005)


def eventually(condition):
    """For what another process does, where there is no event to wait on."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Call:
    """A call in a task of its own, with its result or its error."""

    def __init__(self, tasks, function, *args):
        self.done, self.result, self.error = False, None, None
        self.scope = anyio.CancelScope()
        # In a context of its own, or one that is started inside a turn would count as part of it.
        contextvars.Context().run(tasks.start_soon, self._run, function, args)

    async def _run(self, function, args):
        with self.scope:
            try:
                self.result = await function(*args)
            except Exception as error:
                self.error = error
        self.done = True

    async def outcome(self):
        await until(lambda: self.done)
        return self.error or self.result


async def stalled(tasks, chats, cid, owner="ann", **options):
    """Start a turn that asks "stalled", and answers "late" once its `resume` is set."""
    entered, resume = anyio.Event(), anyio.Event()

    async def body():
        async with chats.turn(owner, cid, **options) as turn:
            turn.add(U("stalled"))
            entered.set()
            await resume.wait()
            turn.add(A("late"))

    call = Call(tasks, body)
    call.resume = resume.set
    await until(lambda: entered.is_set() or call.done)
    assert entered.is_set(), call.error
    return call


def store_at(location, **options):
    return (PostgresStore if "://" in str(location) else SQLiteStore)(location, **options)


def roomy(store=None, **settings):
    """A supervisor that forgets nothing, unless told to."""
    defaults = {"max_conversations": None, "lifetime": None, "window": MessageWindow(100_000)}
    return Supervisor(store=store, **(defaults | {"shutdown_grace": 0} | settings))


def everything_in(error):
    """All that an error tracker could find by following an exception's links."""
    found = []
    while error is not None:
        found += [repr(error), repr(vars(error)), *traceback.format_exception_only(error)]
        error = error.__cause__ or error.__context__
    return "\n".join(found)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def missing(what):
    if os.environ.get("ACTORS_TEST_EVERYTHING"):
        pytest.fail(f"{what} is not installed, and ACTORS_TEST_EVERYTHING is set")
    pytest.skip(f"{what} is not installed")
