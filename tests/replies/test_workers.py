"""The manual's chat server under real uvicorn: two workers on one database."""

import json
import queue
import random
from contextlib import contextmanager

import anyio
import httpx
import pytest

from tests.support import PATIENCE, roomy, store_at, texts
from tests.support.examples import load
from tests.support.model import FakeModel, Handler
from tests.support.server import serving

pytestmark = pytest.mark.thorough

UVICORN = ["uvicorn", "tests.replies.app:app", "--host", "127.0.0.1"]
http = httpx.Client(headers={"user": "ann", "connection": "close"}, timeout=PATIENCE)


class Dictated(Handler):
    def answer(self, request):
        while (piece := self.server.pieces.get(timeout=PATIENCE)) is not None:
            self.say(piece)
        self.event("[DONE]")


@pytest.fixture
def model():
    """It says what the test puts in `pieces`, until None."""
    with FakeModel() as server:
        server.RequestHandlerClass, server.pieces = Dictated, queue.Queue()
        yield server
        server.pieces.put(None)


@contextmanager
def two_workers(location, model, folder, lease=15):
    environment = model.environment | {"TEST_STORE": location, "TEST_LEASE": str(lease)}
    with serving(UVICORN, folder, environment) as one, serving(UVICORN, folder, environment) as two:
        yield one, two
        assert "Traceback" not in one.output() + two.output()


def ask(worker):
    return http.stream("POST", f"{worker.url}/chats/name", json={"text": "q", "key": "k"})


def resume(worker, cid, after):
    return http.stream("GET", f"{worker.url}/chats/{cid}/reply", headers={"last-event-id": after})


def events(response):
    assert response.status_code == 200
    fields = {}
    for line in response.iter_lines():
        if line:
            name, _, fields[name] = line.partition(": ")
        elif "data" in fields:
            yield fields.pop("id"), fields.pop("event"), json.loads(fields.pop("data"))


def stored(location, cid):
    async def peek():
        async with roomy(store_at(location)) as chats:
            return await chats.peek("ann", cid)

    return anyio.run(peek)


def test_a_client_that_drops_at_every_event_gets_each_once(location, model, tmp_path):
    pieces, choose = [f"{n}\n\nid: é\r" for n in range(8)], random.Random(0).choice
    with two_workers(location, model, tmp_path) as workers:
        with ask(workers[0]) as response:
            seen = [next(events(response))]
        cid = seen[0][2]["conversation_id"]
        for piece in [*pieces, None]:
            model.pieces.put(piece)
            with resume(choose(workers), cid, seen[-1][0]) as response:
                seen.append(next(events(response)))
            with ask(choose(workers)) as retry:  # which begins again from the start
                replayed = events(retry)
                assert [next(replayed) for _ in seen] == seen

        for worker in workers:  # and once it has ended, from any event on any worker
            for count, (id, _, _) in enumerate(seen[:-1], 1):
                with resume(worker, cid, id) as response:
                    assert list(events(response)) == seen[count:]
            for after in seen[-1][0], "":
                with resume(worker, cid, after) as response:
                    assert response.status_code == 204
            stranger = http.get(f"{worker.url}/chats/{cid}/reply", headers={"user": "eve"})
            assert stranger.status_code == 404

    messages = stored(location, cid)
    assert texts(messages) == ["q", "".join(pieces)]
    assert [(name, data) for _, name, data in seen[1:]] == [
        *(("text", piece) for piece in pieces),
        ("done", {"message_ids": [message.id for message in messages]}),
    ]
    assert len(model.requests) == 1


def test_after_sigterm_the_reply_finishes_while_its_reader_moves(location, model, tmp_path):
    with two_workers(location, model, tmp_path) as (one, two):
        model.pieces.put("before ")
        with ask(one) as response:
            stream = events(response)
            (_, _, start), (after, _, _) = next(stream), next(stream)
            one.terminate()
            assert list(stream) == []
        with resume(two, start["conversation_id"], after) as response:
            stream = events(response)
            model.pieces.put("after")
            assert next(stream)[1:] == ("text", "after")
            model.pieces.put(None)
            assert [name for _, name, _ in stream] == ["done"]
        one.wait(PATIENCE)
    assert texts(stored(location, start["conversation_id"])) == ["q", "before after"]


def test_after_sigkill_the_question_is_there_and_followers_are_told(location, model, tmp_path):
    with two_workers(location, model, tmp_path, lease=4) as (one, two):
        model.pieces.put("lost")
        with ask(one) as response:
            after, _, start = next(events(response))
        with resume(two, start["conversation_id"], after) as response:
            stream = events(response)
            assert next(stream)[2] == "lost"
            one.kill()
            [(_, name, error)] = stream
        with ask(two) as retry:
            assert [name for _, name, _ in events(retry)] == ["start", "text", "error"]
    [question] = stored(location, start["conversation_id"])
    assert (name, error["reason"], error["message_ids"]) == ("error", "lease_lost", [question.id])
    assert len(model.requests) == 1


async def test_the_manuals_example_of_a_reply_sends_more_than_text(chats, cid):
    async def model(prompt):
        yield f"You said {prompt[-1]['content']}"

    shown, ending = await load("docs/guides/replies.md", "Send more than text").converse(
        chats, "ann", cid, "hi", model
    )
    assert shown == [{"question": "hi"}, "You said hi"]
    assert texts(ending.messages) == ["hi", "You said hi"]
