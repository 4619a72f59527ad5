"""A reply on the page: reloads, other tabs, other workers, and stopping."""

import pytest
from playwright.sync_api import expect

from tests.demo.client import question
from tests.demo.tab import Tab
from tests.support.server import serving

# Notes every state that the log passes through, however briefly.
WATCH = """
window.states = [];
new MutationObserver(() => {
  states.push([...document.querySelectorAll(".text")].map((node) => node.textContent.trim()));
}).observe(document, { childList: true, subtree: true });
"""


def hold(tab, text="hold"):
    tab.send(text)
    expect(tab.texts.last).to_have_text("You said:")


def test_a_reply_survives_a_reload_and_shows_live_in_a_tab_that_was_open(tab, script):
    tab.ask("one")
    other = tab.another()
    hold(tab)
    tab.page.reload()
    for each in tab, other:
        each.shows("one", "You said: one", "hold", "You said:")
    script.may_go_on.set()
    for each in tab, other:
        each.shows("one", "You said: one", "hold", "You said: hold")
        each.shows_idle()
    assert len(script.requests) == 2


@pytest.mark.thorough
@pytest.mark.parametrize("route", ["info", "messages?*", "stream"])
def test_a_reply_that_ends_while_the_page_loads_shows_once(tab, site, script, route):
    hold(tab)
    held = []
    tab.page.add_init_script(WATCH)
    tab.page.route(f"**/api/chat/*/{route}", lambda each: held.append(each), times=1)
    tab.page.reload()
    tab.until(lambda: held)
    script.may_go_on.set()
    with tab.client(site) as client:
        tab.until(lambda: not client.get("chat").json()["items"][0]["busy"])
    held[0].continue_()
    tab.shows("hold", "You said: hold")
    tab.shows_idle()
    assert max(map(len, tab.page.evaluate("states"))) == 2


@pytest.mark.thorough
def test_a_page_follows_and_stops_a_reply_that_runs_on_another_worker(tab, site, script):
    with serving(["actors.demo", "--model", "m"], site.folder, script.environment) as second:
        hold(tab)
        other = Tab(tab.page.context, tab.page.url.replace(site.url, second.url))
        other.shows("hold", "You said:")
        other.button("Stop").click()
        for each in tab, other:
            expect(each.page.get_by_text("Unfinished").last).to_be_visible()
        other.page.close()


@pytest.mark.thorough
def test_two_chats_stream_side_by_side_and_stop_separately(tab, script):
    hold(tab, "hold left")
    tab.button("New chat").click()
    tab.button("Open hold left beside this chat").click()
    tab.box.first.fill("hold right")
    tab.box.first.press("Enter")
    tab.shows("hold right", "You said:", "hold left", "You said:")
    tab.box.last.press("Escape")
    expect(tab.button("Stop")).to_have_count(1)
    script.may_go_on.set()
    tab.page.reload()
    tab.shows("hold right", "You said: hold right", "hold left", "You said:")
    expect(tab.page.get_by_text("Unfinished").filter(visible=True)).to_have_count(1)
    tab.button("Close").first.click()
    tab.shows("hold left", "You said:")


@pytest.mark.thorough
def test_a_stop_between_the_halves_of_an_emoji_keeps_the_text_before_it(tab):
    tab.send("half-emoji")
    tab.shows("half-emoji", "Smile")
    tab.button("Stop").click()
    tab.shows_idle()
    tab.shows("half-emoji", "Smile")


@pytest.mark.thorough
def test_a_question_waits_in_its_box_while_an_answer_is_on_its_way(tab, script):
    hold(tab)
    tab.type("next")
    expect(tab.notice).to_contain_text("An answer is on its way")
    script.may_go_on.set()
    expect(tab.notice).to_have_text("")
    expect(tab.box).to_have_value("next")
    tab.shows("hold", "You said: hold")


@pytest.mark.thorough
def test_a_reply_goes_on_in_the_page_after_its_connection_broke(tab, script):
    broken = 'data: {"type":"start","messageId":"m"}\n\ndata: {"type":"text-st'
    tab.page.route("**/stream", lambda route: route.fulfill(body=broken), times=1)
    hold(tab)
    script.may_go_on.set()
    tab.shows("hold", "You said: hold")


@pytest.mark.thorough
def test_eight_replies_stream_in_one_browser_and_it_still_answers(tab, site, script):
    with tab.client(site) as client:
        for n in range(8):
            body = {"id": str(n), "messages": [question("hold")]}
            with client.stream("POST", "chat", json=body) as response:
                response.raise_for_status()
    tabs = [Tab(tab.page.context, f"{site.url}#{n},{n + 1}") for n in range(0, 8, 2)]
    for each in tabs:
        each.shows(*["hold", "You said:"] * 2)
    tab.ask("more")
    tab.shows("more", "You said: more")
    script.may_go_on.set()
    for each in tabs:
        each.shows(*["hold", "You said: hold"] * 2)


@pytest.mark.thorough
def test_a_question_whose_worker_was_killed_is_answered_on_a_retry(tab, site, script):
    with serving(["actors.demo", "--model", "m"], site.folder, script.environment) as doomed:
        with tab.client(doomed) as client:
            body = {"id": "trip", "messages": [question("hold")]}
            with client.stream("POST", "chat", json=body) as response:
                response.raise_for_status()
        tab.open("trip")
        tab.shows("hold", "You said:")
        doomed.kill()
    script.may_go_on.set()
    tab.button("Retry").click()
    tab.shows("hold", "You said: hold")
