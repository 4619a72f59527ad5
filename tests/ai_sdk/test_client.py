"""The AI SDK's own client against the manual's back end, on two uvicorn workers."""

import base64
import json

import pytest

from tests.ai_sdk.pages import Page, shown


@pytest.fixture(scope="module")
def one(node, worker_for):
    with worker_for() as worker:
        yield worker


@pytest.fixture(scope="module")
def two(node, worker_for):
    """It has the manual's tool loop."""
    with worker_for("Tools") as worker:
        yield worker


@pytest.fixture
def page(node, name, one, model):
    return Page(node, name, one)


@pytest.fixture
def reload(node, name, two):
    return lambda: Page(node, name, two)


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
        page = Page(node, name, leaving)
        model.hold()
        page.begin("sendMessage", {"text": "a"})
        page.until_it_shows("a", "Answer 1 ")
        moved = reload()
        leaving.terminate()
        assert json.loads(page.error())["error"] == "SupervisorClosed"
        model.release()
        assert moved.do("resumeStream") == ["a", "Answer 1 ends."]
