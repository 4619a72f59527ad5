"""The manual's recipe for a Pydantic AI agent, through both of its UI protocols."""

import json

import httpx
import pytest
from ag_ui.core import Event
from pydantic import TypeAdapter

from tests.ai_sdk.pages import ANN, Page, shown
from tests.support import PATIENCE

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


def ag_ui(worker, name, text):
    body = {"threadId": name, "runId": text, "state": {}, "tools": [], "context": []}
    body |= {"messages": [{"id": "m", "role": "user", "content": text}], "forwardedProps": {}}
    url = f"{worker.url}/ag-ui"
    with httpx.stream("POST", url, json=body, headers=ANN, timeout=PATIENCE) as response:
        for line in filter(None, response.raise_for_status().iter_lines()):
            TypeAdapter(Event).validate_json(data := line.removeprefix("data: "))
            yield json.loads(data)


def test_ag_ui_streams_a_run_once_however_often_it_is_posted(name, worker, model):
    events = list(ag_ui(worker, name, "weather?"))
    types = [event["type"] for event in events]
    assert (types[0], types[-1]) == ("RUN_STARTED", "RUN_FINISHED")
    assert "TOOL_CALL_RESULT" in types
    assert list(ag_ui(worker, name, "weather?")) == events
    assert history(worker, name) == WHOLE


def test_a_stop_of_an_ag_ui_run_keeps_its_tool_calls(name, worker, model):
    model.hold()
    for event in ag_ui(worker, name, "weather?"):
        if event.get("delta") == "Answer 2 ":
            httpx.post(f"{worker.url}/api/chat/{name}/stop", headers=ANN)
    assert event == {"type": "RUN_ERROR", "message": "stopped"}
    model.release()
    list(ag_ui(worker, name, "go on"))
    assert_the_model_was_sent_the_stopped_run(model)
