"""What the page says, and keeps, when the model, the connection or the clock is against it."""

import httpx
import pytest
from playwright.sync_api import expect

from tests.demo.tab import Tab
from tests.support import PATIENCE
from tests.support.server import serving

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def timed(tmp_path_factory, endpoint):
    command = ["tests.demo.probed", "--model", "m", "--store", "memory"]
    environment = endpoint.environment | {"MANUAL_CLOCK": "1"}
    with serving(command, tmp_path_factory.mktemp("timed"), environment) as server:
        yield server


def advance(server, minutes):
    url = f"{server.url}/advance"
    httpx.post(url, params={"seconds": 60 * minutes}, timeout=PATIENCE).raise_for_status()


def lose_the_next_response(tab):
    """Returns a list that is empty until the reply has ended and its response is lost."""

    def deliver_and_drop(route):
        route.fetch()
        route.abort()
        lost.append(route)

    lost = []
    tab.page.route("**/api/chat", deliver_and_drop, times=1)
    return lost


def test_a_question_whose_tab_closed_before_the_model_failed_has_its_cause_and_a_retry(tab, script):
    tab.send("hold-and-fail")
    tab.shows("hold-and-fail", "You said:")
    context, url = tab.page.context, tab.page.url
    tab.page.close()
    script.may_go_on.set()
    tab = Tab(context, url)
    expect(tab.failure).to_contain_text("reported an error in mid-answer")
    tab.shows("hold-and-fail")
    expect(tab.button("Retry")).to_be_visible()


def test_the_cause_of_a_failure_is_still_shown_once_its_reply_is_forgotten(context, timed, script):
    tab = Tab(context, timed.url)
    script.is_down = True
    tab.ask("one")
    advance(timed, minutes=3)
    with tab.client(timed) as client:
        assert client.get(f"chat/{tab.page.url.partition('#')[2]}/stream").status_code == 204
    tab.page.reload()
    expect(tab.failure).to_contain_text("answered 503")
    script.is_down = False
    tab.button("Retry").click()
    tab.shows("one", "You said: one")
    expect(tab.failure).to_be_hidden()


def test_a_send_whose_response_is_lost_and_whose_model_fails_is_answered_on_a_retry(tab, script):
    script.is_down = True
    lose_the_next_response(tab)
    tab.ask("one")
    expect(tab.failure).to_contain_text("answered 503")
    expect(tab.notice).to_have_text("")
    script.is_down = False
    tab.button("Retry").click()
    tab.shows("one", "You said: one")


@pytest.mark.parametrize("fails", [False, True])
def test_a_question_sent_again_after_its_response_was_lost_is_stored_once(tab, script, fails):
    script.is_down = fails
    tab.page.route("**/info", lambda route: route.abort())
    lost = lose_the_next_response(tab)
    tab.type("one")
    expect(tab.notice).to_have_text("The server cannot be reached.")
    tab.until(lambda: lost)
    script.is_down = False
    tab.page.reload()
    expect(tab.box).to_have_value("one")
    with tab.page.expect_response(lambda response: response.request.method == "POST") as sent:
        tab.box.press("Enter")
    assert sent.value.status == 200
    tab.page.unroute("**/info")
    tab.page.reload()
    tab.shows("one", "You said: one")
    expect(tab.box).to_have_value("")
    assert len(script.requests) == 1 + fails


def test_a_question_that_never_arrived_stays_in_its_box(tab):
    tab.page.route("**/api/chat", lambda route: route.abort(), times=1)
    tab.type("one")
    expect(tab.notice).to_have_text("The server cannot be reached.")
    expect(tab.box).to_have_value("one")
    tab.ask("one")
    tab.shows("one", "You said: one")
    expect(tab.notice).to_have_text("")


def test_the_notice_goes_when_a_question_that_was_too_long_is_shortened(tab):
    tab.type("x" * 2001)
    expect(tab.notice).to_have_text("The question is over 2,000 characters.")
    expect(tab.box).to_have_value("x" * 2001)
    tab.box.press("Backspace")
    expect(tab.notice).to_have_text("")


def test_an_answer_that_was_cut_short_stays_with_its_cause(tab):
    tab.ask("length")
    tab.shows("length", "Half an")
    expect(tab.failure).to_contain_text("token limit")


def test_a_regenerate_that_fails_leaves_the_old_answer_and_gives_the_cause(tab, script):
    tab.ask("one")
    script.is_down = True
    tab.button("Regenerate").click()
    expect(tab.failure).to_contain_text("answered 503")
    tab.shows("one", "You said: one")


def test_an_edit_that_fails_stays_to_be_answered_and_the_original_is_kept(tab, script):
    tab.ask("one")
    script.is_down = True
    tab.edit("two")
    tab.shows("two")
    script.is_down = False
    tab.button("Retry").click()
    tab.shows("two", "You said: two")
    tab.shows_idle()
    tab.button("Previous version").first.click()
    tab.shows("one", "You said: one")


def test_expiry_is_said_without_any_action_and_typed_text_stays(context, timed, script):
    tab = Tab(context, timed.url)
    tab.ask("one")
    tab.box.fill("half written")
    advance(timed, minutes=31)
    expect(tab.page.get_by_text("This chat has expired")).to_be_visible()
    expect(tab.titles).to_have_count(0)
    expect(tab.box).to_have_value("half written")
    expect(tab.button("Send")).to_be_disabled()
    tab.page.get_by_text("Start a new chat").click()
    expect(tab.box).to_have_value("")
    tab.ask("two")
    tab.shows("two", "You said: two")


def test_the_page_says_that_the_server_is_away_until_it_is_back(context, tmp_path):
    with serving(["actors.demo"], tmp_path) as server:
        tab = Tab(context, server.url)
        tab.ask("one")
    expect(tab.notice).to_have_text("The server cannot be reached.")
    with serving(["actors.demo"], tmp_path, port=server.port):
        expect(tab.notice).to_have_text("")
        expect(tab.texts).to_have_count(2)
