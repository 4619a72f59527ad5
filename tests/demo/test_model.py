"""`--model`, against an OpenAI-compatible server that goes wrong in each way."""

import pytest

from tests.demo.test_server import Visitor
from tests.support import eventually, free_port
from tests.support.server import events, serving


@pytest.fixture(scope="module")
def impatient(tmp_path_factory, endpoint):
    command = ["actors.demo", "--model", "m", "--timeout", "1"]
    with serving(command, tmp_path_factory.mktemp("impatient"), endpoint.environment) as server:
        yield server


def reply_to(server, text):
    """A reply's events, the messages that are then stored, and what the terminal said of it."""
    with Visitor(server) as visitor:
        cid = visitor.begin()
        reply_id = visitor.post(f"{cid}/replies", json={"text": text}).json()["reply_id"]
        heard = list(events(visitor.get(f"{cid}/events", headers={"last-event-id": reply_id})))
        stored = visitor.get(cid).json()["messages"]
    assert "SECRET" not in server.output()
    assert "SECRET" not in str(heard[2:])  # those after the question
    return heard, stored, "\n".join(line for line in server.output().split("\n") if cid in line)


def assert_fails(server, text, cause):
    heard, stored, terminal = reply_to(server, text)
    assert cause in heard[-2][1]["failure"]
    assert heard[-1][0] == "error"
    assert cause in terminal
    assert stored == []


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ("status 400", "400; it refused the request"),
        ("status 401", "401; check OPENAI_API_KEY"),
        ("status 403", "403; this key may not"),
        ("status 404", "404; check --model"),
        ("status 429", "429; a rate limit"),
        ("status 500", "500; the fault is on its side"),
        ("status 503", "503; the fault is on its side"),
        ("fail", "reported an error in mid-answer"),
        ("garbage", "not a chat completion"),
        ("nothing", "stream ended early"),
    ],
)
def test_a_failure_gives_its_cause_to_the_page_and_the_terminal(site, script, question, cause):
    assert_fails(site, f"{question} SECRET", cause)
    assert len(script.requests) == 1


@pytest.mark.parametrize("question", ["keep-alive", "mute"])
def test_the_timeout_fires_when_no_text_comes(impatient, script, question):
    assert_fails(impatient, f"{question} SECRET", "no text for 1 s")
    eventually(lambda: not script.open_streams)


def test_a_model_that_is_thinking_aloud_is_not_timed_out(impatient):
    assert reply_to(impatient, "think")[1][-1]["content"] == "You said: think"


def test_an_endpoint_that_is_not_listening_is_named_as_the_cause(tmp_path):
    nowhere = {"OPENAI_BASE_URL": f"http://127.0.0.1:{free_port()}/v1", "OPENAI_API_KEY": "SECRET"}
    with serving(["actors.demo", "--model", "m"], tmp_path, nowhere) as server:
        assert_fails(server, "SECRET", "cannot be reached")


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ("early", "stream ended early"),
        ("break", "stream ended early"),
        ("length", "token limit"),
        ("content_filter", "content filter"),
    ],
)
def test_an_answer_that_is_cut_short_is_kept_and_marked(site, question, cause):
    _, (_, answer), terminal = reply_to(site, f"{question} SECRET")
    assert (answer["content"], answer["interrupted"]) == ("Half an", True)
    assert cause in answer["cause"]
    assert cause in terminal


@pytest.mark.parametrize("question", ["plain", "raw a\u2028b\x85c 🙂"])
def test_either_done_or_a_finish_reason_makes_an_answer_whole(site, question):
    _, (_, answer), terminal = reply_to(site, question)
    assert answer["content"].endswith(question)
    assert "interrupted" not in answer
    assert terminal == ""


def test_a_script_gets_only_text_and_a_last_event_and_the_terminal_gets_the_cause(site):
    with Visitor(site) as visitor:
        cid = visitor.begin()
        failed = {"error": "ReplyFailed", "detail": "The reply failed"}
        assert visitor.ask(cid, "status 401") == [("error", failed)]
        assert f"{cid}: the endpoint answered 401" in site.output()
        assert visitor.ask(cid, "length") == [("text", "Half an"), ("done", {})]
        assert visitor.get(cid).json()["messages"][-1]["interrupted"]
