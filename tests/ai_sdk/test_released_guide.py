"""Programs that follow the last release's guide, with the real client and two uvicorn workers."""

import base64
import json

import httpx
import pytest

from tests.ai_sdk.pages import ANN, Page, shown
from tests.support import PATIENCE
from tests.support.released import COMMITS, extract_file
from tests.support.server import serving

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def worker_for(model_server, tmp_path_factory):
    """Starts a worker with a section of that guide. All of them share one store."""
    folder = tmp_path_factory.mktemp("released")
    guide = extract_file(folder, COMMITS[2], "docs/guides/ai-sdk.md")

    def worker(section=""):
        environment = model_server.environment | {"GUIDE": str(guide), "SECTION": section}
        return serving(["uvicorn", "tests.ai_sdk.released_app:app"], folder, environment)

    return worker


@pytest.fixture(scope="module")
def one(node, worker_for):
    with worker_for() as worker:
        yield worker


@pytest.fixture(scope="module")
def two(node, worker_for):
    """It has the guide's tool loop."""
    with worker_for("Tools") as worker:
        yield worker


@pytest.fixture
def page(node, name, one, model):
    return Page(node, name, one.url)


@pytest.fixture
def reload(node, name, two):
    return lambda: Page(node, name, two.url)


def ids(page):
    return [message["id"] for message in page.messages]


def contents(model):
    return [message["content"] for message in model.prompt()]


def test_a_reload_shows_what_was_sent_with_the_same_ids(page, reload, model):
    assert page.do("resumeStream") == []
    page.do("sendMessage", {"text": "a\n\ndata: [DONE]\n\n\u2028😀"})
    expected = ["a\n\ndata: [DONE]\n\n\u2028😀", "Answer 1 ends.", "b", "Answer 2 ends."]
    assert page.do("sendMessage", {"text": "b"}) == expected
    assert contents(model) == expected[:3]
    again = reload()
    assert (shown(again.messages), ids(again)) == (expected, ids(page))
    assert again.do("resumeStream") == expected


def test_an_edit_replaces_its_question_and_all_after_it(page, reload, model):
    for text in "abc":
        page.do("sendMessage", {"text": text})
    expected = ["a", "Answer 1 ends.", "B", "Answer 4 ends."]
    assert page.do("sendMessage", {"text": "B", "messageId": ids(page)[2]}) == expected
    assert contents(model) == expected[:3]
    assert (shown(reload().messages), ids(reload())) == (expected, ids(page))


def test_each_regenerate_gives_another_answer(page, reload, model):
    page.do("sendMessage", {"text": "a"})
    page.do("sendMessage", {"text": "b"})
    assert page.do("regenerate")[2:] == ["b", "Answer 3 ends."]
    assert page.do("regenerate")[2:] == ["b", "Answer 4 ends."]
    again = reload()
    assert again.do("regenerate", {"messageId": ids(again)[1]}) == ["a", "Answer 5 ends."]
    assert contents(model) == ["a"]
    assert shown(reload().messages) == ["a", "Answer 5 ends."]


@pytest.mark.parametrize("action", ["send", "edit", "regenerate"])
def test_pages_that_load_in_mid_reply_show_each_message_once(page, reload, model, action):
    page.do("sendMessage", {"text": "a"})
    call, before = {
        "send": (["sendMessage", {"text": "b"}], ["a", "Answer 1 ends.", "b"]),
        "edit": (["sendMessage", {"text": "b", "messageId": ids(page)[0]}], ["b"]),
        "regenerate": (["regenerate"], ["a"]),
    }[action]
    model.hold()
    page.begin(*call)
    page.until_it_shows(*before, "Answer 2 ")
    page.do("stop")  # which only drops the connection, as a reload does

    prompt, slow = reload(), reload()
    prompt.begin("resumeStream")
    prompt.until_it_shows(*before, "Answer 2 ")
    model.release()
    expected = [*before, "Answer 2 ends."]
    assert prompt.settled() == expected
    for late in (slow, reload(), page):
        assert late.do("resumeStream") == expected
    assert len(model.requests) == 2


def test_a_stop_on_another_worker_ends_the_stream_and_keeps_the_text(page, reload, model):
    model.hold()
    page.begin("sendMessage", {"text": "a"})
    page.until_it_shows("a", "Answer 1 ")
    assert reload().press_stop() is True
    assert page.settled() == shown(reload().messages) == ["a", "Answer 1 "]
    assert page.messages[1]["parts"][1]["state"] == "done"
    assert reload().messages[1]["metadata"] == {"interrupted": True}
    model.release()
    assert page.do("regenerate") == shown(reload().messages) == ["a", "Answer 2 ends."]


def test_a_failure_is_an_error_that_regenerate_recovers_from(page, reload, model, one):
    model.fails = True
    page.begin("sendMessage", {"text": "a"})
    assert json.loads(page.error()) == {"error": "ReplyFailed", "detail": "The reply failed"}
    assert "SECRET" not in one.output()
    model.fails = False
    assert page.do("regenerate") == shown(reload().messages) == ["a", "Answer 2 ends."]


def test_a_tool_step_is_part_of_one_message_live_and_after_a_reload(reload, model):
    page = reload()
    expected = ["weather?", "Looking.[output-available]Answer 2 ends."]
    assert page.do("sendMessage", {"text": "weather?"}) == expected
    live, stored = page.messages[1], reload().messages[1]
    assert live == stored
    assert stored["parts"][2]["output"] == {"city": "Oslo", "celsius": 21}
    page.do("sendMessage", {"text": "b"})
    assert json.dumps(model.prompt()).count("Looking.") == 1


def test_files_reach_the_model_and_come_back_as_they_were_sent(page, reload, model):
    def file(media_type, filename, data):
        url = f"data:{media_type};base64,{base64.b64encode(data).decode()}"
        return {"type": "file", "mediaType": media_type, "filename": filename, "url": url}

    files = [
        file("image/png", "a.png", b"\x89PNG"),
        file("application/pdf", "b.pdf", b"%PDF"),
        file("text/csv", "c.csv", "é,1".encode()),
    ]
    page.do("sendMessage", {"text": "see", "files": files, "metadata": {"from": "phone"}})
    assert contents(model)[0] == [
        {"type": "image_url", "image_url": {"url": files[0]["url"]}},
        {"type": "file", "file": {"filename": "b.pdf", "file_data": files[1]["url"]}},
        {"type": "text", "text": "é,1"},
        {"type": "text", "text": "see"},
    ]
    assert reload().messages[0] == page.messages[0]


def test_a_page_is_told_when_its_worker_exits_and_resumes_elsewhere(
    node, name, worker_for, reload, model
):
    with worker_for() as leaving:
        page = Page(node, name, leaving.url)
        model.hold()
        page.begin("sendMessage", {"text": "a"})
        page.until_it_shows("a", "Answer 1 ")
        moved = reload()
        leaving.terminate()
        assert json.loads(page.error())["error"] == "SupervisorClosed"
        model.release()
        assert moved.do("resumeStream") == ["a", "Answer 1 ends."]


@pytest.fixture(scope="module")
def agent(node, worker_for):
    with worker_for("Pydantic AI") as worker:
        yield worker


def test_the_recipe_for_pydantic_ai_shows_and_stores_each_step_once(node, name, agent, model):
    page = Page(node, name, agent.url)
    expected = ["weather?", "Looking.[output-available]Answer 2 ends."]
    assert page.do("sendMessage", {"text": "weather?"}) == expected
    assert Page(node, name, agent.url).messages == page.messages
    page.do("sendMessage", {"text": "b"})
    assert contents(model)[:2] + contents(model)[3:] == [
        "weather?",
        "Looking.",
        "Answer 2 ends.",
        "b",
    ]


def test_the_recipe_for_pydantic_ai_keeps_each_step_once_after_a_stop(node, name, agent, model):
    page = Page(node, name, agent.url)
    model.hold()
    page.begin("sendMessage", {"text": "weather?"})
    expected = ["weather?", "Looking.[output-available]Answer 2 "]
    page.until_it_shows(*expected)
    page.press_stop()
    assert page.settled() == Page(node, name, agent.url).shown() == expected
    model.release()
    page.do("sendMessage", {"text": "b"})
    assert contents(model)[:2] + contents(model)[3:] == ["weather?", "Looking.", "Answer 2 ", "b"]


def test_the_recipe_for_ag_ui_still_runs(node, name, agent, model):
    question = {"id": "q", "role": "user", "content": "weather?"}
    unused = {"state": {}, "tools": [], "context": [], "forwardedProps": {}}
    run = {"threadId": name, "runId": "r", "messages": [question], **unused}
    body = httpx.post(f"{agent.url}/ag-ui", json=run, headers=ANN, timeout=PATIENCE).text
    kinds = [json.loads(frame.removeprefix("data: "))["type"] for frame in body.split("\n\n")[:-1]]
    assert (kinds.count("TOOL_CALL_RESULT"), kinds[-1]) == (1, "RUN_FINISHED")
    expected = ["weather?", "Looking.[output-available]Answer 2 ends."]
    assert Page(node, name, agent.url).shown() == expected
