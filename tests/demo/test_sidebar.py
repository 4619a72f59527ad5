"""The list of chats, search, and the address bar."""

import pytest
from playwright.sync_api import expect

from tests.demo.client import question

pytestmark = pytest.mark.thorough


def test_a_tab_follows_what_another_does_and_asks_nothing_meanwhile(tab, script):
    other = tab.another()
    tab.send("hold")
    expect(other.page.locator(".activity")).to_have_text("Answering")
    script.may_go_on.set()
    expect(other.page.locator(".activity")).to_have_text("")

    asked = []
    other.page.context.on("request", lambda request: asked.append(request.url))

    def is_quiet_for_a_while():
        asked.clear()
        other.page.wait_for_timeout(2000)
        return not asked

    other.until(is_quiet_for_a_while)
    other.page.get_by_role("button", name="min left").click()
    other.shows("hold", "You said: hold")
    tab.button("Delete").click()
    expect(other.titles).to_have_count(0)
    expect(other.page.get_by_text("has expired or was deleted")).to_be_visible()


def test_a_tab_goes_on_following_when_the_one_that_listened_is_closed(tab, site):
    other = tab.another()
    tab.page.close()
    with other.client(site) as client:
        client.ask("one")
    expect(other.titles).to_have_text(["one"])


def test_a_search_leads_to_a_message_on_another_branch_of_another_chat(tab):
    tab.ask("say Café in Lisbon")
    tab.edit("other")
    tab.button("New chat").click()
    tab.page.get_by_label("Search").fill("cafe say")
    expect(tab.page.locator(".hits small")).to_have_text(["say Café in Lisbon"])
    tab.page.locator(".hits button").click()
    expect(tab.page.locator(".message:focus .text")).to_have_text("say Café in Lisbon")
    tab.page.get_by_label("Search").fill("porto")
    expect(tab.page.get_by_text("Nothing was found")).to_be_visible()
    tab.page.get_by_label("Search").fill("")
    expect(tab.titles).to_be_visible()


def test_a_search_for_a_message_on_this_branch_changes_no_version(tab):
    tab.ask("say needle")
    tab.ask("two")
    tab.edit("three", nth=1)
    tab.button("Previous version").click()
    tab.shows("say needle", "needle", "two", "You said: two")
    tab.page.get_by_label("Search").fill("say needle")
    tab.page.locator(".hits button").click()
    expect(tab.page.locator(".message:focus")).to_have_count(1)
    tab.shows("say needle", "needle", "two", "You said: two")


def test_a_pasted_url_opens_its_chat_and_back_returns(tab):
    tab.ask("one")
    url = tab.page.url
    tab.button("New chat").dblclick()
    tab.shows()
    tab.page.goto(url)
    tab.shows("one", "You said: one")
    tab.page.go_back()
    tab.shows()
    expect(tab.titles).to_have_text(["one"])


def test_a_chat_that_a_script_has_named_opens_whatever_its_name(tab, site):
    with tab.client(site) as client:
        for name in "new", "a/b, c#?":
            client.post("chat", json={"id": name, "messages": [question(f"say {name}")]})
            tab.page.get_by_role("button", name=f"say {name}").first.click()
            tab.page.reload()
            tab.shows(f"say {name}", name)


def test_a_visitor_keeps_their_chats_after_a_link_or_a_form_on_another_site(tab, site):
    def click_on_another_site(html):
        elsewhere = f"http://localhost:{site.port}/elsewhere"
        tab.page.route(elsewhere, lambda route: route.fulfill(content_type="text/html", body=html))
        tab.page.goto(elsewhere)
        tab.page.get_by_text("Go").click()

    tab.ask("mine")
    with tab.page.expect_response(lambda response: response.request.method == "POST") as posted:
        click_on_another_site(f'<form method=post action="{site.url}/api/chat"><button>Go')
    assert posted.value.status == 403
    tab.page.wait_for_url("**/api/chat")
    click_on_another_site(f'<a href="{site.url}">Go</a>')
    expect(tab.titles).to_have_text(["mine"])


def test_the_url_leads_to_a_new_chat_as_soon_as_its_question_has_left(tab):
    held = []
    tab.page.route("**/api/chat", lambda route: held.append(route), times=1)
    tab.type("one")
    tab.until(lambda: held)
    url = tab.page.url  # which a reload at this moment would come back to
    held[0].continue_()
    tab.shows("one", "You said: one")
    tab.page.goto(url)
    tab.page.reload()
    tab.shows("one", "You said: one")
