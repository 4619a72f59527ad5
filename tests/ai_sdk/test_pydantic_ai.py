"""The manual's Pydantic AI agent, as `useChat` sees it."""

import json

import httpx
import pytest

from tests.ai_sdk.pages import ANN, Page, shown

WHOLE = ["weather?", "Looking.[output-available]Answer 2 ends."]
STOPPED = ["weather?", "Looking.[output-available]Answer 2 "]


@pytest.fixture(scope="module")
def worker(worker_for):
    with worker_for("Pydantic AI") as worker:
        yield worker


def history(worker, name):
    return shown(httpx.get(f"{worker.url}/api/chat/{name}", headers=ANN).json())


def assert_the_model_was_sent_the_stopped_run(model):
    roles = ["user", "assistant", "tool", "assistant", "user"]
    assert [message["role"] for message in model.prompt()] == roles
    assert model.prompt()[1]["tool_calls"][0]["function"]["name"] == "weather"
    assert model.prompt()[3]["content"] == "Answer 2 "


def test_use_chat_shows_an_agents_run_and_can_regenerate_it(node, name, worker, model):
    page = Page(node, name, worker)
    assert page.do("sendMessage", {"text": "weather?"}) == history(worker, name) == WHOLE
    assert Page(node, name, worker).do("resumeStream") == WHOLE
    again = ["weather?", "Looking.[output-available]Answer 4 ends."]
    assert page.do("regenerate") == history(worker, name) == again


def test_a_stop_from_use_chat_keeps_the_agents_tool_calls(node, name, worker, model):
    page = Page(node, name, worker)
    model.hold()
    page.begin("sendMessage", {"text": "weather?"})
    page.until_it_shows(*STOPPED)
    page.press_stop()
    assert page.settled() == history(worker, name) == STOPPED
    model.release()
    page.do("sendMessage", {"text": "go on"})
    assert_the_model_was_sent_the_stopped_run(model)
    assert history(worker, name) == [*STOPPED, "go on", "Answer 3 ends."]


def test_an_agents_failure_fails_the_reply_and_quotes_nothing(node, name, worker, model):
    page = Page(node, name, worker)
    model.fails = True
    page.begin("sendMessage", {"text": "weather?"})
    assert json.loads(page.error())["error"] == "ReplyFailed"
    assert history(worker, name) == STOPPED
    assert "reply_failed" in worker.output()
    assert "SECRET" not in worker.output()


def test_a_question_with_a_file_reaches_the_agents_model(node, name, worker, model):
    url = "data:image/png;base64,iVBORw0KGgo="
    file = {"type": "file", "mediaType": "image/png", "url": url}
    Page(node, name, worker).do("sendMessage", {"text": "what is it?", "files": [file]})
    assert model.prompt()[0]["content"][0]["image_url"]["url"] == url
