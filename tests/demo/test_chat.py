"""What the page does with replies, branches and titles, and what it says when things go wrong."""

import pytest
from playwright.sync_api import expect

from tests.demo.gated import Gate
from tests.demo.tab import DESKTOP, PHONE

at_both_widths = pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])


@at_both_widths
def test_a_reply_survives_a_reload_and_shows_live_in_a_tab_that_was_open(tab, script, size):
    tab.page.set_viewport_size(size)
    other = tab.another()
    tab.send("hold on")
    other.shows("hold on", "You said: ")
    tab.page.reload()
    tab.shows("hold on", "You said: ")
    expect(other.button("Regenerate")).to_be_disabled()
    script.may_go_on.set()
    for each in tab, other:
        each.shows_idle()
        each.shows("hold on", "You said: hold on")
        expect(each.box).to_have_value("")
    assert len(script.requests) == 1


@at_both_widths
def test_edits_and_regenerations_are_versions_to_step_through(tab, script, size):
    tab.page.set_viewport_size(size)
    tab.ask("one")
    tab.ask("two")
    tab.button("Regenerate").click()
    tab.shows_idle()
    tab.button("Retry").last.click()
    expect(tab.page.locator(".assistant .place")).to_have_text("3 of 3")
    expect(tab.button("Next version")).to_be_disabled()
    tab.button("Previous version").click()
    expect(tab.page.locator(".assistant .place")).to_have_text("2 of 3")

    tab.box.fill("half written")
    tab.button("Edit").first.click()
    expect(tab.box).to_have_value("one")
    tab.ask("uno")
    tab.shows("uno", "You said: uno")
    assert [message["content"] for message in script.requests[-1]["messages"][1:]] == ["uno"]
    expect(tab.page.locator(".user .place")).to_have_text("2 of 2")
    expect(tab.box).to_have_value("half written")
    tab.button("Previous version").click()
    tab.shows("one", "You said: one", "two", "You said: two")


def test_an_idle_tab_follows_what_another_does(tab):
    tab.ask("one")
    tab.button("Edit").click()
    tab.send("stall")
    other = tab.another()
    other.shows("stall", "You said: ")
    tab.button("Stop").click()
    expect(other.notice).to_have_text("Stopped.")
    other.shows_idle()
    tab.button("Previous version").click()
    other.shows("one", "You said: one")
    expect(other.notice).to_have_text("")


def test_a_title_changed_in_mid_reply_outlasts_the_save_and_the_commit(tab, site, script, request):
    gate = Gate(site.folder, "save")
    request.addfinalizer(gate.open)
    gate.shut()
    tab.send("hold on")
    tab.until(gate.is_reached)
    for title, key in ("<b>Mine</b>", "Enter"), ("Not this", "Escape"):
        tab.button("Rename").click()
        tab.page.keyboard.insert_text(title)
        tab.page.keyboard.press(key)
        expect(tab.page.locator("h2, #list .title")).to_have_text(["<b>Mine</b>"] * 2)
    gate.open()
    script.may_go_on.set()
    tab.shows_idle()
    tab.page.reload()
    tab.shows("hold on", "You said: hold on")
    expect(tab.page.locator("h2")).to_have_text("<b>Mine</b>")


@pytest.mark.parametrize("reloads", [False, True])
def test_a_question_sent_again_after_a_dropped_connection_is_stored_once(tab, script, reloads):
    def deliver_and_drop(route):
        route.fetch()
        route.abort()

    tab.page.route("**/replies", deliver_and_drop, times=1)
    tab.page.route("**/view*", lambda route: route.abort())
    tab.send("once")
    expect(tab.box).to_have_value("once")
    if reloads:
        tab.page.reload()
        expect(tab.box).to_have_value("once")
    with tab.page.expect_response("**/replies"):
        tab.box.press("Enter")
    tab.page.unroute("**/view*")
    tab.shows_idle()
    tab.shows("once", "You said: once")
    expect(tab.box).to_have_value("")
    assert len(script.requests) == 1


def test_a_question_that_arrived_after_all_leaves_the_box(tab):
    tab.page.route("**/replies", lambda route: (route.fetch(), route.abort()))
    tab.send("once")
    tab.shows("once", "You said: once")
    expect(tab.box).to_have_value("")
    expect(tab.notice).to_have_text("")


def test_the_page_gives_the_cause_of_a_failure_and_of_a_cut(tab):
    tab.ask("status 429")
    expect(tab.notice).to_contain_text("The model failed: the endpoint answered 429")
    tab.ask("length")
    expect(tab.notice).to_have_text("")
    tab.page.reload()
    expect(tab.page.locator(".assistant .who")).to_have_text("Assistant · interrupted")
    expect(tab.page.locator(".assistant .cause")).to_contain_text("token limit")


def test_an_edit_that_fails_stays_to_be_answered_and_the_original_is_kept(tab, script):
    tab.ask("one")
    tab.button("Edit").click()
    tab.ask("status 500")
    tab.shows("status 500")
    tab.button("Regenerate").click()
    tab.shows_idle()
    assert script.requests[-1] == script.requests[-2]
    tab.button("Previous version").click()
    tab.shows("one", "You said: one")


def test_busy_goes_when_the_reply_ends_and_a_stop_that_stops_nothing_says_nothing(tab, script):
    tab.send("hold on")
    other = tab.another()
    other.shows("hold on", "You said: ")
    other.send("me too")
    expect(other.notice).to_contain_text("busy")
    stops = []
    other.page.route("**/stop*", lambda route: stops.append(route))
    other.button("Stop").click()
    other.until(lambda: stops)
    script.may_go_on.set()
    other.shows_idle()
    stops[0].continue_()
    other.until_polled()
    expect(other.notice).to_have_text("")


def test_unreachable_goes_when_the_server_is_back(tab, context):
    context.set_offline(True)
    tab.send("hello")
    tab.button("New conversation").click()
    notices = tab.page.locator(".notice")
    expect(notices).to_have_text(["The server cannot be reached."] * 2)
    context.set_offline(False)
    expect(notices).to_have_text(["", ""])
    expect(tab.box).to_have_value("hello")


def test_eight_replies_stream_in_one_browser_and_it_still_answers(tab, script):
    tabs = [tab] + [tab.another() for _ in range(3)]
    for each in tabs:
        ids = [
            each.page.request.post(f"{each.page.url.split('#')[0]}api/conversations") for _ in "ab"
        ]
        each.page.evaluate("hash => location.hash = hash", ",".join(r.json()["id"] for r in ids))
        expect(each.box).to_have_count(2)
        for box in each.box.all():
            box.fill("hold on")
            box.press("Enter")
        each.shows(*["hold on", "You said: "] * 2)
    tab.button("Stop").first.click()
    expect(tab.notice).to_have_text(["Stopped.", ""])
    script.may_go_on.set()
    for each in tabs[1:]:
        each.shows(*["hold on", "You said: hold on"] * 2)


def test_a_reply_goes_on_in_the_page_from_where_its_connection_broke(tab, script):
    asked_after = []

    def deliver_three_events(route):
        script.may_go_on.set()
        body = "".join(f"{e}\n\n" for e in route.fetch().text().split("\n\n")[:3])
        route.fulfill(body=body, content_type="text/event-stream")

    tab.page.on("request", lambda r: asked_after.append(r.url.partition("?after=")[2]))
    tab.page.route("**/events?*", deliver_three_events, times=1)
    tab.ask("hold on")
    tab.shows("hold on", "You said: hold on")
    first, second = filter(None, asked_after)
    assert second == f"{first}.2"


def test_a_reply_that_the_server_has_forgotten_is_shown_from_the_store(tab, script):
    def without_reply(route):
        route.continue_(url=route.request.url.partition("?")[0])

    def forget(route):
        script.may_go_on.set()
        route.fulfill(status=204)

    tab.page.route("**/view?*", without_reply)
    tab.page.route("**/events?*", forget)
    with tab.page.expect_response("**/events?*"):
        tab.send("hold on")
    tab.shows_idle()
    tab.shows("hold on", "You said: hold on")
    expect(tab.notice).to_have_text("")
