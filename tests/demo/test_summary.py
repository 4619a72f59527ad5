"""What the model remembers, and `--summarize`."""

import json

import pytest
from playwright.sync_api import expect

from tests.demo.client import Client
from tests.demo.tab import Tab
from tests.support import eventually
from tests.support.server import serving

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def demo(tmp_path_factory, endpoint):
    command = ["actors.demo", "--model", "m", "--log", "--summarize", "--turns", "2"]
    with serving(command, tmp_path_factory.mktemp("summary"), endpoint.environment) as server:
        yield server
        assert "SECRET" not in server.output()
        assert "Traceback" not in server.output()


def fill_window(client, first):
    for text in first, "two", "three":
        client.ask(text)


def wait_for_summary(client, text):
    eventually(lambda: client.read("/context")["summary"] == text)


def test_the_page_marks_where_the_models_memory_begins(tab):
    for text in "one", "two", "three":
        tab.ask(text)
    expect(tab.page.locator(".window")).to_have_count(0)
    tab.ask("four")
    expect(tab.page.locator(".window + .message .text")).to_have_text("two")


def test_the_models_summary_takes_the_place_of_evicted_turns_in_its_prompt(demo, script):
    script.may_go_on.set()
    with Client(demo) as client:
        fill_window(client, "SECRET")
        wait_for_summary(client, "Notes on SECRET")
        client.ask("four")
        wait_for_summary(client, "Notes on two")
    _, summary, *dialogue = script.requests[-2]["messages"]
    assert summary["content"].endswith("Notes on SECRET")
    assert [message["content"] for message in dialogue[::2]] == ["two", "three", "four"]
    assert json.loads(script.requests[-1]["messages"][-1]["content"])["notes"] == "Notes on SECRET"
    assert "tools" not in script.requests[-1]


def test_a_summary_that_runs_too_long_is_dropped_and_its_turns_stay(demo, script):
    script.may_go_on.set()
    with Client(demo) as client:
        fill_window(client, "ramble SECRET")
        id = client.read("/info")["conversation_id"]
        eventually(lambda: f"A summary failed in {id}: the answer is over 4,000" in demo.output())
        context, first = client.read("/context"), client.read()[0]
    assert (context["summary"], context["first_remembered"]) == (None, first["id"])


def test_the_stand_in_summarises_and_is_sent_its_summary(stand_in):
    with Client(stand_in) as client:
        fill_window(client, "one")
        wait_for_summary(client, "Earlier, you asked:\n“one”")
        client.ask("four")
        assert client.said()[-1].endswith("a summary. The questions were: “two”; “three”; “four”")


def test_a_late_summary_appears_as_text_and_only_on_its_own_branch(context, demo, script):
    tab = Tab(context, demo.url)
    summary = tab.page.locator(".summary p")
    with tab.client(demo) as client:
        fill_window(client, "<b>one</b>")
    tab.open("trip")
    expect(tab.texts).to_have_count(6)
    tab.page.wait_for_timeout(1000)  # so that no earlier change can bring the summary along
    expect(summary).to_have_count(0)

    script.may_go_on.set()
    expect(summary).to_have_text("Notes on <b>one</b>")
    expect(tab.page.locator(".summary + .window + .message .text")).to_have_text("two")

    tab.edit("other")
    tab.shows("other", "You said: other")
    expect(summary).to_have_count(0)
