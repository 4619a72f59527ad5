"""The routes that the page uses, against the real server."""

import pytest

from tests.demo.test_server import Visitor
from tests.support import eventually
from tests.support.server import events


@pytest.fixture
def visitor(site, script):
    with Visitor(site) as client:
        yield client


def start(visitor, cid, **body):
    return visitor.post(f"{cid}/replies", json=body).json()["reply_id"]


def read(visitor, cid, reply_id):
    return list(events(visitor.get(f"{cid}/events", headers={"last-event-id": reply_id})))


@pytest.mark.parametrize(
    ("method", "route", "body", "status"),
    [
        ("POST", "/replies", [], 422),
        ("POST", "/replies", {"text": None}, 422),
        ("POST", "/replies", {"text": "x" * 2001}, 422),
        ("POST", "/replies", {"text": "q", "padding": "x" * 1_100_000}, 413),
        ("POST", "/replies", {"text": "q", "key": 1}, 422),
        ("POST", "/replies", {"text": "q", "key": ""}, 400),
        ("POST", "/replies", {"instead_of": []}, 422),
        ("POST", "/replies", {"instead_of": "none"}, 404),
        ("POST", "/branch", {}, 422),
        ("POST", "/branch", {"message_id": "none"}, 404),
        ("PATCH", "", {"title": "x" * 61}, 422),
    ],
)
def test_a_bad_body_is_refused(visitor, script, method, route, body, status):
    assert visitor.request(method, visitor.begin() + route, json=body).status_code == status
    assert script.requests == []


def test_a_stranger_can_neither_see_nor_touch_a_reply(site, visitor):
    cid = visitor.begin()
    start(visitor, cid, text="hold")
    body = {"text": "q", "title": "t", "message_id": "m"}
    with Visitor(site) as stranger:
        answers = [stranger.get(f"{cid}/{route}") for route in ("view", "events")]
        answers += [stranger.post(f"{cid}/{r}", json=body) for r in ("replies", "branch", "stop")]
        answers.append(stranger.patch(cid, json=body))
    assert [answer.status_code for answer in answers] == [404] * 6


def test_the_model_is_not_called_when_there_is_no_question(visitor, script):
    cid = visitor.begin()
    assert "no question" in read(visitor, cid, start(visitor, cid))[-1][1]["detail"]
    assert script.requests == []


def test_a_late_stop_leaves_the_next_reply_alone(visitor):
    cid = visitor.begin()
    first = start(visitor, cid, text="one")
    read(visitor, cid, first)
    second = start(visitor, cid, text="hold")
    assert visitor.post(f"{cid}/stop", params={"reply": first}).json() == {"stopped": False}
    assert visitor.post(f"{cid}/stop", params={"reply": second}).json() == {"stopped": True}


def test_the_question_is_stored_before_the_model_answers(visitor, script):
    cid = visitor.begin()
    start(visitor, cid, text="hold")
    eventually(lambda: script.requests)
    assert visitor.said(cid) == ["hold"]


def test_a_failed_first_question_leaves_no_title(visitor):
    cid = visitor.begin()
    read(visitor, cid, start(visitor, cid, text="fail"))
    assert [item["title"] for item in visitor.get(visitor.index).json()] == [None]


def test_a_stop_between_the_halves_of_an_emoji_keeps_the_text_before_it(visitor):
    cid = visitor.begin()
    start(visitor, cid, text="half-emoji")
    with visitor.stream("GET", f"{cid}/events") as response:
        for name, _ in events(response):
            if name == "text":
                visitor.post(f"{cid}/stop")
    assert visitor.said(cid) == ["half-emoji", "Smile "]


def test_a_browser_checks_the_scripts_again_and_stores_nothing_else(site, visitor):
    paths = "/static/app.js", "/", "/api/conversations"
    caching = [visitor.get(site.url + path).headers["cache-control"] for path in paths]
    assert caching == ["no-cache", "no-store", "no-store"]
