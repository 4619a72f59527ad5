import os
import subprocess
import sys

import httpx
import pytest

from tests.support import PATIENCE
from tests.support.model import Recorder
from tests.support.server import events, serving

TOO_LONG = b'{"text": "%s"}' % (b"x" * 2001)


class Visitor(httpx.Client):
    def __init__(self, server, cookies=None):
        base_url, headers = f"{server.url}/api/conversations", {"connection": "close"}
        super().__init__(base_url=base_url, cookies=cookies, headers=headers, timeout=4 * PATIENCE)
        self.index = base_url

    def begin(self):
        return self.post(self.index).json()["id"]

    def ask(self, cid, text):
        return list(events(self.post(f"{cid}/messages", json={"text": text})))

    def said(self, cid):
        return [message["content"] for message in self.get(cid).json()["messages"]]


@pytest.fixture(scope="module")
def demo(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("demo")
    with serving(["actors.demo", "--model", "m", "--log"], folder, model.environment) as server:
        yield server
        assert "turn_ended" in server.output()
        assert "SECRET" not in server.output()
        assert "Traceback" not in server.output()


@pytest.fixture
def visitor(demo):
    with Visitor(demo) as client:
        yield client


def test_system_text_is_sent_every_time_and_only_dialogue_is_stored(visitor, model):
    cid = visitor.begin()
    for n in range(4):
        assert visitor.ask(cid, f"SECRET {n}")[-1] == ("done", {})
        assert model.requests[-1]["messages"][0]["role"] == "system"
    assert model.requests[-1]["max_tokens"] == 600
    stored = visitor.get(cid).json()
    assert [message["role"] for message in stored["messages"]] == ["user", "assistant"] * 4
    assert stored["window_start"] == 2
    assert [item["title"] for item in visitor.get(visitor.index).json()] == ["SECRET 0"]


def test_only_the_signed_cookie_says_who_is_asking(demo, visitor):
    cid = visitor.begin()
    [(name, value)] = visitor.cookies.items()
    for cookies in None, {name: value.rsplit(".", 1)[0] + ".forged"}:
        with Visitor(demo, cookies) as stranger:
            assert stranger.get(stranger.index).json() == []
            assert stranger.get(cid).status_code == stranger.delete(cid).status_code == 404
            assert stranger.post(f"{cid}/messages", json={"text": "q"}).status_code == 404
    assert visitor.get(cid, headers={"host": "elsewhere.test"}).status_code == 400
    assert visitor.delete(cid).status_code == 204


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\xff",
        b"[]",
        b'{"text": 1}',
        b'{"text": " "}',
        b'{"text": "\\ud800"}',
        b"[" * 100_000,
        TOO_LONG,
    ],
    ids=lambda body: repr(body[:20]),
)
def test_a_bad_question_is_refused_before_the_model_is_called(visitor, model, body):
    before = len(model.requests)
    assert visitor.post(f"{visitor.begin()}/messages", content=body).status_code == 422
    assert len(model.requests) == before


@pytest.mark.parametrize(("text", "detail"), [("flood", "over 4,000"), ("fail SECRET", "failed")])
def test_an_answer_that_fails_or_runs_too_long_stores_nothing(visitor, text, detail):
    cid = visitor.begin()
    visitor.ask(cid, "🙂" * 2000)
    name, data = visitor.ask(cid, text)[-1]
    assert name == "error"
    assert detail in data["detail"]
    assert len(visitor.said(cid)) == 2


def test_regenerate_asks_again_in_place_of_the_last_turn(visitor, model):
    cid = visitor.begin()
    assert list(events(visitor.post(f"{cid}/regenerate")))[-1][0] == "error"
    visitor.ask(cid, "q")
    assert list(events(visitor.post(f"{cid}/regenerate")))[-1][0] == "done"
    assert model.requests[-1] == model.requests[-2]
    assert visitor.said(cid) == ["q", "You said: q"]


def test_a_visitor_keeps_conversations_across_workers_and_a_restart(tmp_path, location):
    command = ["actors.demo", "--store", location, "--workers", "2"]
    with serving(command, tmp_path) as server, Visitor(server) as visitor:
        cid = visitor.begin()
        visitor.ask(cid, "first")
    with serving(command, tmp_path) as server, Visitor(server, visitor.cookies) as visitor:
        visitor.ask(cid, "second")
        answer = visitor.said(cid)[-1]
    assert all(part in answer for part in ("stand-in", "4 messages", "first", "second"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--store", "none/chats.db"], "folder is missing"),
        (["--store", "memory", "--workers", "2"], "cannot share memory"),
        (["--max-answer", "0"], "at least 1"),
    ],
)
def test_a_bad_command_line_gets_its_cause_and_no_traceback(tmp_path, arguments, cause):
    command = [sys.executable, "-m", "actors.demo", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.skipif(not os.getenv("ACTORS_TEST_MODEL_URL"), reason="no live model is set")
def test_a_real_model_is_sent_more_as_the_history_grows(tmp_path):
    with Recorder(os.environ["ACTORS_TEST_MODEL_URL"]) as relay:
        command = ["actors.demo", "--model", os.environ["ACTORS_TEST_MODEL"], "--max-tokens", "24"]
        with serving(command, tmp_path, relay.environment) as server, Visitor(server) as visitor:
            cid = visitor.begin()
            for question in "My name is Ann.", "I live in Oslo.", "Where do I live?":
                assert visitor.ask(cid, question)[-1] == ("done", {})
            assert len(visitor.said(cid)) == 6
    first, second, third = relay.prompt_tokens
    assert first < second < third
