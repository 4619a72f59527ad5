"""The code in docs/guides/inbox.md."""

import subprocess
import sys

import anyio
import pytest

from tests.calls.support import streaming
from tests.history.providers import Chat
from tests.inbox.support import Log, becomes, history, leftovers, posted
from tests.support import A, roomy, store_at, until
from tests.support.examples import ROOT, load

pytestmark = pytest.mark.parametrize("place", ["sqlite"], indirect=True)


@pytest.fixture
def guide():
    return load("docs/guides/inbox.md")


def event(text):
    return {"team": "ann", "thread": "T1", "id": f"event {text}", "text": text}


async def test_the_bot_answers_a_burst_once_whatever_is_repeated(guide, place, clock):
    async def model(prompt):
        return "+".join(message["content"] for message in prompt)

    async def send(thread, text, idempotency_key):
        sent.append((thread, text))

    sent = []
    async with guide.open_bot(place.store, model, send, clock=clock) as chats:
        for text in "abacb":
            await guide.on_webhook(chats, event(text))
        clock.advance(1)
        await until(lambda: sent)
    assert sent == [("T1", "a+b+c")]


@pytest.mark.parametrize("later", ["", "b"], ids=["alone", "with a new message"])
async def test_the_bot_sends_a_saved_answer_again_under_the_same_key(guide, place, clock, later):
    async def model(prompt):
        asked.append(prompt[-1]["content"])
        return asked[-1].upper()

    async def send(thread, text, idempotency_key):
        sent.append((text, idempotency_key))
        if len(sent) == 1:
            raise ConnectionError

    asked, sent, settings = [], [], {"clock": clock, "post_delay": 0, "logger": Log()}
    async with guide.open_bot(place.store, model, send, **settings) as chats:
        await guide.on_webhook(chats, event("a"))
        await until(lambda: sent)
        await chats.get("ann", await chats.get_or_create("ann", "T1"))  # once the attempt has ended
        for text in later:
            await guide.on_webhook(chats, event(text))
        clock.advance(1)
        await until(lambda: len(sent) == 2 + len(later))
    assert sent[0] == sent[1]
    assert (asked, [text for text, _ in sent]) == (["a", *later], ["A", "A", *later.upper()])


async def test_a_bot_that_was_stopped_never_sends_a_persons_message_as_its_own(guide, place):
    async def model(prompt):
        return prompt[-1]["content"].upper()

    async def send(thread, text, idempotency_key):
        sent.append(text)
        if len(sent) == 1:
            await anyio.sleep_forever()

    sent = []
    async with guide.open_bot(place.store, model, send, post_delay=0) as chats:
        await guide.on_webhook(chats, event("a"))
        await until(lambda: sent)
        await chats.stop("ann", cid := await chats.get_or_create("ann", "T1"))
        await chats.add("ann", cid, A("from a person"))
        await guide.on_webhook(chats, event("b"))
        await until(lambda: len(sent) == 3)
    assert sent == ["A", "A", "B"]


def model_of_two_steps(prompt):
    Chat.check(prompt)
    steps = sum(message["role"] == "tool" for message in prompt)
    return streaming(calls=[(f"step{steps}", "f")]) if steps < 2 else streaming("finished")


async def test_the_agent_hears_a_correction_between_its_steps(guide, place):
    async def run_tool(call):
        if call.id == "step0":
            await guide.steer(chats, "ann", cid, "faster")
        return call.id

    async with place.worker() as chats:
        cid = await chats.create("ann")
        await guide.run_agent(chats, "ann", cid, "task", model_of_two_steps, run_tool)
        assert await history(chats, cid) == "task  step0 faster  step1 finished"


CRASHES = """
import os, sys, anyio
from tests.calls.support import streaming
from tests.support import store_at
from tests.support.examples import load

def model(prompt):
    if len(prompt) > 1:
        os._exit(7)
    return streaming(calls=[("step0", "f")])

async def run_tool(call):
    return "before"

async def main():
    store = store_at(sys.argv[1], lease=0.5)
    async with load("docs/guides/inbox.md").open_agent(store, model, run_tool, post_delay=0):
        await anyio.sleep(30)

anyio.run(main)
"""


@pytest.mark.thorough
async def test_the_agent_carries_on_after_its_worker_has_died(guide, place):
    async def run_tool(call):
        return "after"

    async with place.worker() as chats:
        cid = await posted(chats, "task")
    assert subprocess.run([sys.executable, "-c", CRASHES, place.location], cwd=ROOT).returncode == 7
    async with guide.open_agent(place.store, model_of_two_steps, run_tool) as chats:
        await becomes(chats, cid, "task  before  after finished")
    assert await leftovers(place) == []


BLOCKS = """
import sys, threading, anyio
from concurrent.futures import ThreadPoolExecutor
from tests.support import store_at
from tests.support.examples import load

async def model(prompt):
    asked.set()
    await anyio.sleep(0.2)  # so that the process is on its way out
    return "ok"

async def send(thread, text, idempotency_key):
    print(text)

guide, store, asked = load("docs/guides/inbox.md"), store_at(sys.argv[1]), threading.Event()
bot = guide.BlockingChats(lambda: guide.open_bot(store, model, send, post_delay=0))
event = {"team": "ann", "thread": "T1", "id": "e", "text": "q"}
with ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda _: bot.call(guide.on_webhook, event), range(8)))
assert asked.wait(30)
"""


@pytest.mark.thorough
async def test_threads_post_through_a_portal_and_the_exit_lets_the_handler_finish(place):
    command = [sys.executable, "-c", BLOCKS, place.location]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, "ok\n", "")
    async with roomy(store_at(place.location)) as chats:
        assert await history(chats, await chats.get_or_create("ann", "T1")) == "q ok"
