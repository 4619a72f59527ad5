"""The manual's Pydantic AI agent, as `useChat` sees it."""

import json

import httpx
import pytest

from tests.ai_sdk.pages import ANN, Page, shown
from tests.support import PATIENCE

pytestmark = pytest.mark.thorough

WHOLE = ["weather?", "Looking.[output-available]Answer 2 ends."]
STOPPED = ["weather?", "Looking.[output-available]Answer 2 "]


@pytest.fixture
def url(workers):
    return f"{workers[0].url}/Pydantic"


def history(url, name):
    return shown(httpx.get(f"{url}/api/chat/{name}", headers=ANN, timeout=PATIENCE).json())


def assert_the_model_was_sent_the_stopped_run(model):
    roles = ["user", "assistant", "tool", "assistant", "user"]
    assert [message["role"] for message in model.prompt()] == roles
    assert model.prompt()[1]["tool_calls"][0]["function"]["name"] == "weather"
    assert model.prompt()[3]["content"] == "Answer 2 "


def test_use_chat_shows_an_agents_run_and_can_regenerate_it(node, name, url, model):
    page = Page(node, name, url)
    assert page.do("sendMessage", {"text": "weather?"}) == history(url, name) == WHOLE
    assert Page(node, name, url).do("resumeStream") == WHOLE
    again = ["weather?", "Looking.[output-available]Answer 4 ends."]
    assert page.do("regenerate") == history(url, name) == again


def test_a_stop_from_use_chat_keeps_the_agents_tool_calls(node, name, url, model):
    page = Page(node, name, url)
    model.hold()
    page.begin("sendMessage", {"text": "weather?"})
    page.until_it_shows(*STOPPED)
    page.press_stop()
    assert page.settled() == history(url, name) == STOPPED
    model.release()
    page.do("sendMessage", {"text": "go on"})
    assert_the_model_was_sent_the_stopped_run(model)
    assert history(url, name) == [*STOPPED, "go on", "Answer 3 ends."]


def test_an_agents_failure_fails_the_reply_and_quotes_nothing(node, name, workers, url, model):
    page = Page(node, name, url)
    model.fails = True
    page.begin("sendMessage", {"text": "weather?"})
    assert json.loads(page.error())["error"] == "ReplyFailed"
    assert history(url, name) == STOPPED
    assert "reply_failed" in workers[0].output()
    assert "SECRET" not in workers[0].output()


def test_a_question_with_a_file_reaches_the_agents_model(node, name, url, model):
    data = "data:image/png;base64,iVBORw0KGgo="
    file = {"type": "file", "mediaType": "image/png", "url": data}
    Page(node, name, url).do("sendMessage", {"text": "what is it?", "files": [file]})
    assert model.prompt()[0]["content"][0]["image_url"]["url"] == data
