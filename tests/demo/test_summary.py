"""`--summarize`, through the routes and on the page."""

import json

import pytest
from playwright.sync_api import expect

from tests.demo.tab import Tab
from tests.demo.test_server import Visitor
from tests.support import eventually
from tests.support.server import serving

FLAGS = ["--summarize", "--turns", "2"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory, endpoint):
    command = ["actors.demo", "--model", "m", "--log", *FLAGS]
    with serving(command, tmp_path_factory.mktemp("summary"), endpoint.environment) as server:
        yield server
        assert "SECRET" not in server.output()
        assert "Traceback" not in server.output()


def fill_window(visitor, first):
    cid = visitor.begin()
    for text in first, "two", "three":
        visitor.ask(cid, text)
    return cid


def summary_of(visitor, cid):
    eventually(lambda: not visitor.get(cid).json()["summary_due"])
    return visitor.get(cid).json()["summary"]


def test_the_models_summary_takes_the_place_of_evicted_turns_in_its_prompt(demo, script):
    script.may_go_on.set()
    with Visitor(demo) as visitor:
        cid = fill_window(visitor, "SECRET")
        assert summary_of(visitor, cid) == "Notes on SECRET"
        visitor.ask(cid, "four")
        assert summary_of(visitor, cid) == "Notes on two"
    _, summary, *dialogue = script.requests[-2]["messages"]
    assert summary["role"] == "user"
    assert summary["content"].endswith("Notes on SECRET")
    assert [message["content"] for message in dialogue[::2]] == ["two", "three", "four"]
    assert json.loads(script.requests[-1]["messages"][-1]["content"])["notes"] == "Notes on SECRET"
    assert script.requests[-1]["max_tokens"] == 600


def test_a_summary_that_runs_too_long_is_dropped_and_its_turns_stay(demo, script):
    script.may_go_on.set()
    with Visitor(demo) as visitor:
        cid = fill_window(visitor, "ramble SECRET")
        eventually(lambda: f"A summary failed in {cid}: it is over 4,000" in demo.output())
        stored = visitor.get(cid).json()
    assert (stored["summary"], stored["window_start"]) == (None, 0)


def test_the_stand_in_summarises_and_is_sent_its_summary(tmp_path):
    with serving(["actors.demo", *FLAGS], tmp_path) as server, Visitor(server) as visitor:
        cid = fill_window(visitor, "one")
        assert summary_of(visitor, cid) == "Earlier, you asked:\n“one”"
        visitor.ask(cid, "four")
        assert visitor.said(cid)[-1].endswith(
            "a summary. The questions were: “two”; “three”; “four”"
        )
        assert summary_of(visitor, cid) == "Earlier, you asked:\n“one”\n“two”"


def test_a_late_summary_appears_as_text_and_only_on_its_own_branch(context, demo, script):
    tab = Tab(context, demo.url)
    summary = tab.page.locator(".summary p")
    for text in "<b>one</b>", "two", "three":
        tab.ask(text)
    tab.until_polled()
    tab.until_polled()
    expect(summary).to_have_count(0)

    script.may_go_on.set()
    expect(summary).to_have_text("Notes on <b>one</b>")
    expect(tab.page.locator(".summary + .window + .message .text")).to_have_text("two")

    tab.button("Edit").first.click()
    tab.ask("other")
    tab.shows("other", "You said: other")
    expect(summary).to_have_count(0)
