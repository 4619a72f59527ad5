"""`--model`, against an OpenAI-compatible server that goes wrong in each way."""

import os

import pytest

from tests.demo.client import Client, text_of
from tests.support import eventually, free_port
from tests.support.server import serving


@pytest.fixture(scope="module")
def impatient(tmp_path_factory, endpoint):
    command = ["actors.demo", "--model", "m", "--timeout", "2"]
    with serving(command, tmp_path_factory.mktemp("impatient"), endpoint.environment) as server:
        yield server


def reply_to(server, text):
    """The answers that are then stored, the failure's cause, and what the terminal said of it."""
    with Client(server) as client:
        chunks = client.ask(text)
        (question, *answers), info = client.read(), client.read("/info")
    assert text_of(question) == text
    assert "SECRET" not in f"{server.output()} {chunks} {info['failure']}"
    terminal = [line for line in server.output().split("\n") if info["conversation_id"] in line]
    return answers, info["failure"] and info["failure"]["detail"], "\n".join(terminal)


def assert_fails(server, text, cause):
    answers, failure, terminal = reply_to(server, text)
    assert cause in failure
    assert cause in terminal
    assert answers == []


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ("status 400", "400; it refused the request"),
        ("status 401", "401; check OPENAI_API_KEY"),
        ("status 403", "403; this key may not"),
        ("status 404", "404; check --model"),
        ("status 429", "429; a rate limit"),
        ("status 500", "500; the fault is on its side"),
        ("fail", "reported an error in mid-answer"),
        ("garbage", "not a chat completion"),
        ("number", "not a chat completion"),
        ("nothing", "stream ended early"),
        ("blank", "answer was empty"),
        ("flood", "over 4,000 characters"),
    ],
)
def test_a_failure_gives_its_cause_to_the_page_and_the_terminal(site, script, question, cause):
    assert_fails(site, f"{question} SECRET", cause)
    assert len(script.requests) == 1


@pytest.mark.thorough
@pytest.mark.parametrize("question", ["keep-alive", "mute"])
def test_the_timeout_fires_when_no_text_comes(impatient, script, question):
    assert_fails(impatient, f"{question} SECRET", "no text for 2 s")
    eventually(lambda: not script.open_streams)


@pytest.mark.thorough
def test_a_model_that_is_thinking_aloud_is_not_timed_out(tmp_path, script):
    command = ["actors.demo", "--model", "m", "--timeout", "8"]  # longer than a busy machine stalls
    with serving(command, tmp_path, script.environment) as server:
        [answer], failure, _ = reply_to(server, "think 9")
    assert (text_of(answer), failure) == ("Yes.", None)


@pytest.mark.thorough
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
def test_an_answer_that_is_cut_short_is_kept_and_marked(site, script, question, cause):
    [answer], failure, terminal = reply_to(site, f"{question} SECRET")
    assert (text_of(answer), answer["metadata"]["interrupted"]) == ("Half an", True)
    assert cause in failure
    assert cause in terminal


def test_an_answer_may_hold_any_line_separator(site, script):
    [answer], failure, terminal = reply_to(site, "raw a\u2028b\x85c 🙂")
    assert (text_of(answer), failure, terminal) == ("raw a\u2028b\x85c 🙂", None, "")


@pytest.mark.parametrize(("word", "field"), [("no-tools", "tools"), ("no-usage", "stream_options")])
def test_an_endpoint_that_refuses_a_field_is_asked_again_without_it(site, script, word, field):
    [answer], failure, _ = reply_to(site, word)
    assert (text_of(answer), failure) == (f"You said: {word}", None)
    first, second = script.requests
    assert first.keys() - second.keys() == {field}


@pytest.mark.parametrize("call", ["get_weather {}", "get_time {broken"])
def test_a_call_that_the_model_made_up_fails_and_the_model_is_told(site, script, call):
    [answer], failure, _ = reply_to(site, f"call {call}")
    [part] = [part for part in answer["parts"] if part["type"].startswith("tool-")]
    assert (part["state"], failure) == ("output-error", None)
    assert script.requests[-1]["messages"][-1]["role"] == "tool"


def test_a_model_that_only_calls_tools_is_stopped_after_five_steps(site, script):
    _, failure, _ = reply_to(site, "loop")
    assert "still calling tools" in failure
    assert len(script.requests) == 5


@pytest.mark.skipif(not os.getenv("ACTORS_TEST_MODEL_URL"), reason="no live model is set")
def test_a_real_model_is_sent_more_as_the_history_grows(tmp_path):
    command = ["actors.demo", "--model", os.environ["ACTORS_TEST_MODEL"], "--max-tokens", "24"]
    environment = {"OPENAI_BASE_URL": os.environ["ACTORS_TEST_MODEL_URL"]}
    with serving(command, tmp_path, environment) as server, Client(server) as client:
        for question in "My name is Ann.", "I live in Oslo.", "Where do I live?":
            client.ask(question)
        answers = client.read()[1::2]
    assert all(text_of(answer).strip() for answer in answers)
    first, second, third = (answer["metadata"]["usage"]["input_tokens"] for answer in answers)
    assert first < second < third
