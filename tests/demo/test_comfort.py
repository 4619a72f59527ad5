"""What any chat page is expected to do, and who it takes the visitor to be."""

import httpx
from playwright.sync_api import expect

from tests.demo.tab import PHONE
from tests.support.server import serving


def from_another_site(tab, html):
    tab.page.route("http://localhost/", lambda r: r.fulfill(content_type="text/html", body=html))
    tab.page.goto("http://localhost/")
    tab.page.get_by_text("Go").click()


def test_a_link_or_a_form_on_another_site_costs_no_conversation(tab, site):
    tab.ask("mine")
    from_another_site(tab, f'<form method=post action="{site.url}/api/conversations"><button>Go')
    expect(tab.page.locator("body")).to_contain_text("another site may not")
    from_another_site(tab, f'<a href="{site.url}">Go</a>')
    tab.shows("mine", "You said: mine")


def test_two_demos_on_two_ports_each_know_their_visitor(site, tmp_path):
    with serving(["actors.demo"], tmp_path) as other, httpx.Client() as one_jar:
        urls = [f"{server.url}/api/conversations" for server in (site, other)]
        created = [[one_jar.post(url).json()["id"]] for url in urls]
        assert [[item["id"] for item in one_jar.get(url).json()] for url in urls] == created


def test_typed_text_and_an_unfinished_edit_survive_a_reload(tab):
    tab.ask("one")
    tab.box.fill("half written")
    tab.button("Edit").click()
    tab.box.fill("half edited")
    tab.page.reload()
    expect(tab.box).to_have_value("half edited")
    tab.box.press("Escape")
    tab.page.reload()
    expect(tab.box).to_have_value("half written")


def test_a_pasted_url_opens_its_conversation_and_back_returns(tab):
    tab.ask("one")
    url = tab.page.url
    tab.page.locator("#new").click()
    tab.shows()
    tab.page.goto(url)
    tab.shows("one", "You said: one")
    tab.page.go_back()
    tab.shows()


def test_a_double_click_on_new_makes_one_conversation(tab):
    new = tab.page.locator("#new")
    new.hover()
    for count in 1, 2:  # the first has been answered by the time of the second
        tab.page.mouse.down(click_count=count)
        tab.page.mouse.up(click_count=count)
        expect(tab.page.locator("#list li")).to_have_count(2)
    tab.ask("one")
    tab.until_polled()
    expect(tab.page.locator("#list li")).to_have_count(2)


def test_the_view_follows_a_reply_until_the_reader_scrolls_up(tab, script):
    log = tab.page.locator(".log")
    tab.send("lines")
    expect(tab.texts.last).to_contain_text("line\nline")
    assert log.evaluate("log => log.scrollHeight - log.scrollTop - log.clientHeight") < 2
    place = log.evaluate("log => log.scrollTop -= 20")
    assert place > 0
    script.may_go_on.set()
    tab.shows_idle()
    expect(tab.texts.last).to_contain_text("end")
    assert log.evaluate("log => log.scrollTop") == place


def test_on_a_phone_buttons_suit_a_finger_and_the_list_has_the_screen(tab, site):
    def smallest_button():
        boxes = [button.bounding_box() for button in tab.page.locator("button:visible").all()]
        return min(min(box["width"], box["height"]) for box in boxes)

    for _ in range(7):
        tab.page.request.post(f"{site.url}/api/conversations")
    tab.page.set_viewport_size(PHONE)
    tab.ask("one")
    tab.button("Regenerate").click()
    expect(tab.page.locator(".place")).to_be_visible()
    assert smallest_button() >= 44
    tab.button("Show the list").click()
    expect(tab.page.locator("#list li").nth(7)).to_be_in_viewport(ratio=1)
    assert smallest_button() >= 44
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    tab.page.locator("#list .open").last.click()
    expect(tab.box).to_be_focused()
    tab.shows()


def test_a_conversation_that_was_scrolled_up_opens_again_at_its_end(tab, script):
    log, gap = (
        tab.page.locator(".log"),
        "log => log.scrollHeight - log.scrollTop - log.clientHeight",
    )
    script.may_go_on.set()
    tab.ask("lines")
    expect(tab.texts.last).to_contain_text("end")
    log.evaluate("log => log.scrollTop -= 200")
    tab.until_polled()
    assert log.evaluate(gap) > 100
    tab.button("Close").click()
    tab.page.locator("#list .open").click()
    tab.until(lambda: log.evaluate(gap) < 2)
