"""No log event, span or metric holds users' text.

Their names are read from the source, so a new one fails this test until a story here brings it on.
"""

import re

import anyio
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from actors import ActorsError, MessageWindow, TokenWindow
from actors.integrations.opentelemetry import instrument
from tests.inbox.support import Bot, after_run
from tests.privacy.witness import MARKER
from tests.support import A, U, stalled, store_at, until
from tests.support.examples import ROOT
from tests.web.support import client_of, mounted


def named_in(folder, pattern):
    files = [path for path in (ROOT / folder).rglob("*.py") if "demo" not in path.parts]
    return {name for path in files for name in re.findall(pattern, path.read_text())}


def fail(*_, **__):
    """As any of the application's functions may, with text in its error."""
    raise LookupError(MARKER)


async def named(chats):
    return await chats.get_or_create(MARKER, MARKER, {MARKER: MARKER})


async def a_conversations_life(witness, clock):
    settings = {"clock": clock, "lifetime": 60, "max_conversations": 1, "mailbox_size": 0}
    async with witness.worker(**settings) as chats, anyio.create_task_group() as tasks:
        cid = await named(chats)
        await chats.add(MARKER, cid, U(MARKER), key=MARKER)
        running = await stalled(tasks, chats, cid, MARKER)
        witness.read_metrics()
        for refused in chats.create(MARKER, {MARKER: 1}), chats.add(MARKER, cid, U(MARKER)):
            with pytest.raises(ActorsError):
                await refused
        running.resume()
        await running.outcome()
        await chats.clear(MARKER, cid)
        await chats.delete(MARKER, cid)
        await named(chats)
        clock.advance(60)
        await chats.purge_expired()


async def a_reply_and_its_snapshot_fail(witness):
    async def answer(turn):
        turn.add(U(MARKER))
        await turn.save()
        turn.set_partial(fail)
        yield MARKER
        fail()

    async with witness.worker() as chats:
        reply = await chats.start(MARKER, await named(chats), answer, key=MARKER)
        witness.see(await reply.wait())


async def a_handler_fails_until_it_is_given_up(witness, clock):
    bot = Bot(fail, fail, fail)
    async with witness.worker(clock=clock, on_post=bot.coroutine, post_retries=[1, 5]) as chats:
        cid = await chats.create("ann")
        await chats.post("ann", cid, U(MARKER), key=MARKER)
        for run in 1, 2, 3:
            clock.advance(5)
            await after_run(chats, cid, bot, run)
        await until(lambda: witness.has_logged("posts_unanswered"))


async def a_summarizer_fails(witness):
    async def summarizer(due):
        witness.see(due)
        fail()

    async with witness.worker(window=MessageWindow(2), summarizer=summarizer) as chats:
        await chats.add(MARKER, await named(chats), *[U(MARKER), A(MARKER)] * 3)
        await until(lambda: witness.has_logged("summary_failed"))


async def a_token_counter_fails(witness):
    async with witness.worker(window=TokenWindow(9, fail)) as chats:
        with pytest.raises(LookupError):
            await chats.add(MARKER, await named(chats), U(MARKER))


async def the_database_fails(witness, clock, location, refuse, damage):
    async with witness.worker(store_at(location), clock=clock, lifetime=60) as chats:
        cid = await named(chats)
        refuse("INSERT", "messages")
        with pytest.raises(ActorsError):
            await chats.add(MARKER, cid, U(MARKER))
        damage("conversations", "metadata")
        witness.see(await chats.conversations(MARKER))
        refuse("DELETE", "conversations")
        clock.advance(60)
        await until(lambda: witness.has_logged("sweep_failed"))


async def a_page_cannot_note_a_failure(witness, location, refuse):
    async with witness.worker(store_at(location)) as chats, client_of(mounted(chats, fail)) as web:
        refuse("UPDATE", "messages")
        await web.ask(MARKER)


async def telemetry_fails(witness):
    class Broken(RandomIdGenerator):
        generate_span_id = fail

    async with witness.worker() as chats:
        tracers = TracerProvider(id_generator=Broken(), shutdown_on_exit=False)
        instrument(chats, tracer_provider=tracers)
        async with chats.turn(MARKER, await named(chats)) as turn:
            turn.add(U(MARKER))


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_no_log_event_span_or_metric_reveals_text(witness, clock, location, refuse, damage):
    await a_conversations_life(witness, clock)
    await a_reply_and_its_snapshot_fail(witness)
    await a_handler_fails_until_it_is_given_up(witness, clock)
    await a_summarizer_fails(witness)
    await a_token_counter_fails(witness)
    await a_page_cannot_note_a_failure(witness, location, refuse)
    await the_database_fails(witness, clock, location, refuse, damage)
    await telemetry_fails(witness)

    events = named_in("actors", r'\.(?:debug|info|warning|error|_log|\w*failure)\(\s*"(\w+)"')
    telemetry = named_in("actors/integrations/opentelemetry", r'"actors\.[\w.]+"')
    said = "".join(witness.lines())
    assert {"reply_failed", "conversation_expired"} < events and '"actors.save"' in telemetry
    assert [event for event in events if not witness.has_logged(event)] == []
    assert [name for name in telemetry if name not in said] == []
    assert witness.leaks() == []
