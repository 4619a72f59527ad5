"""The manual's example under real uvicorn: two workers on one SQLite file."""

import time

import anyio
import httpx
import pytest

from tests.support import PATIENCE, A, U, eventually, roomy, store_at
from tests.support.server import events, serving

UVICORN = ["uvicorn", "tests.integrations.app:app", "--host", "127.0.0.1"]
PARTIAL = A("You said: ", metadata={"interrupted": True})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fastapi")


@pytest.fixture(scope="module")
def workers(folder, model):
    with (
        serving(UVICORN, folder, model.environment) as one,
        serving(UVICORN, folder, model.environment) as two,
    ):
        yield one, two
        assert "Traceback" not in one.output() + two.output()


@pytest.fixture
def chat(workers, folder):
    class Chat:
        id = http.post(f"{workers[0].url}/chats").json()

        def ask(self, question, worker=workers[0], **headers):
            url = f"{worker.url}/chats/{self.id}"
            return http.stream("POST", url, json={"question": question}, headers=headers)

        def stop(self, worker, **headers):
            return http.post(f"{worker.url}/chats/{self.id}/stop", headers=headers)

        def stored(self):
            async def peek():
                async with roomy(store_at(folder / "chats.db")) as chats:
                    return await chats.peek("ann", self.id)

            return anyio.run(peek)

    return Chat()


http = httpx.Client(headers={"user": "ann", "connection": "close"}, timeout=PATIENCE)


def test_text_stays_text_and_done_comes_after_the_commit(chat):
    question = "a\n\nevent: done\ndata: {}\r\n\r\u2028\0 <b>🙂"
    with chat.ask(question) as response:
        stream = events(response)
        assert [next(stream), next(stream)] == [("text", "You said: "), ("text", question)]
        assert next(stream) == ("done", {})
        assert chat.stored() == (U(question), A(f"You said: {question}"))


def test_404_and_409_are_real_statuses_and_stop_reaches_another_worker(chat, workers, model):
    with chat.ask("stall") as running:
        stream = events(running)
        next(stream)
        for worker in workers:
            with chat.ask("q", worker, user="eve") as stranger, chat.ask("q", worker) as owner:
                assert (stranger.status_code, owner.status_code) == (404, 409)
            assert chat.stop(worker, user="eve").status_code == 404
        assert chat.stop(workers[1]).json() is True
        [(name, data)] = stream
    assert (name, data["error"], data["reason"]) == ("error", "TurnAborted", "stopped")
    assert chat.stored() == (U("stall"), PARTIAL)
    eventually(lambda: not model.open_streams)


@pytest.mark.parametrize("question", ["stall", "flood"])
def test_a_disconnect_frees_the_conversation_and_closes_the_model(chat, model, question):
    def backed_up():
        sent = model.sent
        time.sleep(0.2)
        return model.sent == sent

    with chat.ask(question) as response:
        stream = events(response)
        next(stream)
        eventually(backed_up)  # under "flood", every buffer up to the model is now full
        assert model.open_streams
    eventually(lambda: not model.open_streams)
    assert eventually(chat.stored)[-1].metadata == {"interrupted": True}
    with chat.ask("next") as response:
        assert list(events(response))[-1] == ("done", {})


def test_stop_closes_the_model_though_the_client_has_stopped_reading(chat, workers, model):
    with chat.ask("flood") as response:
        stream = events(response)
        next(stream)
        time.sleep(0.5)
        assert chat.stop(workers[0]).json() is True
        eventually(lambda: not model.open_streams)
        assert list(stream)[-1][1]["reason"] == "stopped"


def test_a_retry_with_the_same_key_calls_the_model_once(chat, workers, model):
    before, key = len(model.requests), {"idempotency-key": "k"}
    with chat.ask("q", **key) as response:
        response.read()
    with chat.ask("q", workers[1], **key) as retry:
        retry.read()
    assert (retry.status_code, retry.json()["error"]) == (409, "AlreadyCommitted")
    assert len(model.requests) == before + 1


def test_a_failure_after_the_headers_ends_with_an_error_that_leaks_nothing(chat, workers):
    for _ in "a failure", "and its retry":
        with chat.ask("fail SECRET", **{"idempotency-key": "k"}) as response:
            last = list(events(response))[-1]
        assert last == ("error", {"error": "ReplyFailed", "detail": "The reply failed"})
    assert "reply_failed" in workers[0].output()
    assert "SECRET" not in workers[0].output()


@pytest.mark.thorough
def test_sigterm_mid_stream_ends_cleanly_and_keeps_the_partial_reply(chat, folder, model):
    with (
        serving(UVICORN, folder, model.environment) as worker,
        chat.ask("stall", worker) as response,
    ):
        stream = events(response)
        next(stream)
        worker.terminate()
        [(name, data)] = stream
        assert (name, data["reason"]) == ("error", "shutdown")
        worker.wait(PATIENCE)
        assert "shutdown complete" in worker.output()
        assert "Traceback" not in worker.output()
    assert chat.stored() == (U("stall"), PARTIAL)
