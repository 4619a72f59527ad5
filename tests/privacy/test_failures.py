"""A marker in users' text reaches no log, error or repr, on any path that fails."""

import logging
import subprocess
import sys

import anyio
import pytest
import structlog

from actors import ActorsError, Budget, Message, MessageWindow, TokenWindow
from tests.privacy.witness import MARKER
from tests.support import A, Call, U, everything_in, roomy, until, words


def count(text):
    if "crash" in text:
        raise LookupError(text)
    return words(text)


@pytest.mark.parametrize("logger", ["default", "structlog"])
async def test_no_failure_reveals_text(store, clock, caplog, capfd, logger):
    async def stall(turn):
        turn.add(U(MARKER))
        shown.extend([turn, turn.messages])
        await anyio.sleep_forever()

    async def overflow(turn):
        turn.add(U(MARKER))
        turn.prompt(system=MARKER, context=MARKER, budget=Budget(9, words))

    async def bad_metadata(turn):
        turn.metadata[MARKER] = {MARKER}

    async def fails(function, *arguments, **options):
        with pytest.raises(ActorsError) as caught:
            await function(*arguments, **options)
        errors.append(caught.value)

    caplog.set_level(logging.DEBUG)
    shown, errors, owner = [], [], MARKER
    settings = {"window": TokenWindow(99, count), "max_conversations": 2, "mailbox_size": 0}
    settings |= {"logger": structlog.get_logger() if logger == "structlog" else None}
    async with (
        anyio.create_task_group() as tasks,
        roomy(store, clock=clock, lifetime=1000, **settings) as chats,
    ):
        cid, other = [await chats.create(owner, {"title": MARKER}) for _ in range(2)]
        await fails(chats.create, owner, {"title": MARKER})
        await fails(chats.create, MARKER * 99)
        await chats.add(owner, cid, U(MARKER, metadata={MARKER: MARKER}), A(MARKER))
        await fails(chats.get, owner, MARKER)
        await fails(chats.add, owner, cid, {"role": MARKER, "content": MARKER})
        await fails(chats.run, owner, cid, overflow)
        await fails(chats.run, owner, cid, bad_metadata)
        await chats.run(owner, cid, lambda turn: anyio.sleep(0), key=MARKER)
        await fails(chats.run, owner, cid, stall, key=MARKER)
        with pytest.raises(LookupError):  # the caller's own error, which only the caller gets
            await chats.add(owner, cid, U(f"crash {MARKER}"))
        shown += [chats, store, chats.stats(), await chats.conversations(owner)]
        shown += [await chats.transcript(owner, cid), Message.of({MARKER: 1}, role="user")]

        calls = []
        for ending in "stop", "timeout", "delete", "expiry", "shutdown":
            id = {"delete": other, "shutdown": None}.get(ending, cid) or await chats.create(owner)
            before = len(shown)
            calls.append(Call(tasks, lambda id=id: chats.run(owner, id, stall, keep_partial=True)))
            await until(lambda: len(shown) > before)  # noqa: B023
            await fails(chats.add, owner, id, U(MARKER))
            if ending in ("stop", "delete"):
                await getattr(chats, ending)(owner, id)
            elif ending != "shutdown":
                clock.advance(600 if ending == "timeout" else 400)
            if ending != "shutdown":
                await calls[-1].outcome()
    await fails(chats.get, owner, cid)

    errors += [call.error for call in calls]
    assert len({type(error) for error in errors}) == 9
    logged = caplog.text + "".join(capfd.readouterr())
    assert all(event in logged for event in ("actor_crashed", "turn_started", "turn_ended"))
    assert MARKER not in logged + repr(shown) + "".join(map(everything_in, errors))


async def test_each_step_of_a_conversations_life_is_logged(clock):
    with structlog.testing.capture_logs() as events:
        async with roomy(
            clock=clock, window=MessageWindow(2), logger=structlog.get_logger()
        ) as chats:
            cid = await chats.create("ann")
            async with chats.turn("ann", cid):
                clock.advance(2)
            await chats.add("ann", cid, U("q"))
            await chats.clear("ann", cid)
            await chats.delete("ann", cid)
    assert [event["event"] for event in events] == [
        *("conversation_created", "actor_started", "turn_started", "turn_ended"),
        *("messages_added", "conversation_cleared", "conversation_deleted", "actor_retired"),
    ]
    assert {event["conversation_id"] for event in events} == {cid}
    assert (events[3]["outcome"], events[3]["duration"]) == ("committed", 2)


def test_the_library_is_silent_until_the_application_turns_logging_on():
    script = """
import anyio, contextlib, structlog
from actors import *
async def main():
    async with Supervisor(window=TokenWindow(9, lambda text: 1 / 0)) as chats:
        with contextlib.suppress(ZeroDivisionError):
            await chats.add("ann", await chats.create("ann"), Message.user("q"))
anyio.run(main)
assert not structlog.is_configured()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
