"""Scrolling, the keyboard, a phone's screen, and the dark."""

import re

import pytest
from playwright.sync_api import expect

from tests.demo.tab import PHONE

pytestmark = pytest.mark.thorough

FROM_THE_END = "log => log.scrollHeight - log.scrollTop - log.clientHeight"
NEXT_FRAMES = "() => new Promise((go) => requestAnimationFrame(() => requestAnimationFrame(go)))"


@pytest.fixture
def long_chat(tab, site):
    """Fifty questions and their answers."""
    with tab.client(site) as client:
        for n in range(50):
            client.ask(f"q{n:02}")
    tab.open("trip")
    expect(tab.texts.last).to_have_text("You said: q49")


def scroll_to(tab, top):
    tab.log.evaluate("(log, top) => log.scrollTop = top", top)
    tab.page.evaluate(NEXT_FRAMES)


def test_a_long_chat_loads_as_it_is_scrolled_and_keeps_its_place(tab, long_chat):
    expect(tab.texts).to_have_count(30)
    scroll_to(tab, 0)
    expect(tab.texts).to_have_count(60)
    expect(tab.page.get_by_text("q35", exact=True)).to_be_in_viewport()
    tab.button("Good answer").nth(15).click()
    expect(tab.page.locator("[aria-pressed=true]")).to_be_in_viewport()
    expect(tab.texts).to_have_count(60)

    tab.page.get_by_label("Search").fill("said q01")
    tab.page.locator(".hits button").click()
    expect(tab.page.get_by_text("You said: q01").last).to_be_in_viewport()
    expect(tab.page.locator(".message:focus .text")).to_have_text("You said: q01")
    tab.shows(*(f"{start}q{n:02}" for n in range(50) for start in ("", "You said: ")))


@pytest.mark.parametrize("event_is_late", [False, True])
def test_the_view_follows_a_reply_until_the_reader_scrolls_up(tab, script, event_is_late):
    tab.send("lines")
    expect(tab.texts).to_have_count(2)
    tab.until(lambda: tab.log.evaluate(FROM_THE_END) < 2 < tab.log.evaluate("log => log.scrollTop"))
    if event_is_late:  # a scroll's event comes a frame later, and an update may get there first
        tab.log.evaluate("log => log.onscroll = null")
    scroll_to(tab, 100)
    script.may_go_on.set()
    tab.shows_idle()
    assert tab.log.evaluate("log => log.scrollTop") == 100

    tab.button("New chat").click()
    tab.page.go_back()
    expect(tab.button("Regenerate")).to_be_in_viewport()


def test_a_chat_can_be_worked_by_keyboard_alone(tab):
    keyboard = tab.page.keyboard

    def go_back_to(target):
        for _ in range(30):
            keyboard.press("Shift+Tab")
            if target.evaluate("node => node === document.activeElement"):
                expect(target).to_have_css("opacity", "1")
                return
        pytest.fail("it cannot be reached")

    keyboard.type("one")
    keyboard.press("Shift+Enter")
    keyboard.type("two\n")
    tab.shows("one two", "You said: one two")
    tab.shows_idle()
    go_back_to(tab.button("Edit"))
    keyboard.press("Enter")
    keyboard.press("ControlOrMeta+a")
    keyboard.type('call rename_chat {"title": "Mine"}\n')
    expect(tab.button("Approve")).to_be_enabled()
    go_back_to(tab.button("Approve"))
    keyboard.press("Space")
    expect(tab.titles).to_have_text(["Mine"])
    expect(tab.box).to_be_focused()
    go_back_to(tab.button("Open Mine beside this chat"))
    go_back_to(tab.button("New chat"))
    keyboard.press("Enter")
    tab.shows()
    expect(tab.box).to_be_focused()


def test_two_panes_on_a_phone_have_their_buttons_in_reach(tab, site):
    with tab.client(site) as client:
        client.ask(f"say ```\n{'wide ' * 60}\n```", "left")
        client.ask("x" * 200, "right")
    tab.page.set_viewport_size(PHONE)
    tab.open("left")
    tab.button("Show the list").click()
    expect(tab.log).to_be_hidden()
    tab.page.get_by_role("button", name=re.compile("Open x+… beside")).click()
    for name in "Rename", "Delete", "Close", "Regenerate", "Remove", "Attach files", "Send":
        for pane in range(2):
            button = tab.page.locator(".pane").nth(pane).get_by_label(name, exact=True).last
            expect(button).to_be_in_viewport(ratio=1)
            assert min(button.bounding_box()[side] for side in ("width", "height")) >= 40
    too_wide = "nodes => nodes.filter((node) => node.scrollWidth > node.clientWidth).length"
    assert tab.page.locator("html, .log").evaluate_all(too_wide) == 0


def test_the_page_is_light_or_dark_as_the_system_is(tab):
    def brightness(name):
        colour = tab.page.evaluate("name => getComputedStyle(document.body)[name]", name)
        return max(map(int, re.findall(r"\d+", colour)))

    assert brightness("color") < 64 < 192 < brightness("backgroundColor")
    tab.page.emulate_media(color_scheme="dark")
    assert brightness("backgroundColor") < 64 < 192 < brightness("color")


def test_escape_puts_away_the_list_on_a_phone(tab):
    tab.page.set_viewport_size(PHONE)
    tab.button("Show the list").press("Enter")
    expect(tab.box).to_be_hidden()
    tab.page.get_by_label("Search").press("Escape")
    expect(tab.box).to_be_visible()
    expect(tab.button("Show the list")).to_be_focused()
