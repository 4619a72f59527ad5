"""The page, in headless Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import PATIENCE, missing
from tests.support.server import serving

HTML = "<img src=x onerror=\"document.title='owned'\"><b>bold</b>\n&amp;"
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or missing("Chromium")
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(
            executable_path=program, args=[only_loopback, "--no-proxy-server"]
        )


@pytest.fixture(scope="module")
def demo(tmp_path_factory, model):
    command = ["actors.demo", "--model", "m", "--turns", "2"]
    with serving(command, tmp_path_factory.mktemp("page"), model.environment) as server:
        yield server


@pytest.fixture
def page(browser, demo):
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(demo.url)
        expect(page.get_by_label("Your message")).to_be_focused()
        yield page
        assert errors == []


def say(page, text, wait=True):
    """By keyboard alone, into whichever pane has the focus."""
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")
    if wait:
        expect(page.get_by_role("button", name="Send").last).to_be_enabled()


def test_html_is_shown_as_text_and_exported_as_it_was(page):
    say(page, HTML)
    page.reload()
    expect(page.locator(".text")).to_have_count(2)
    assert page.locator(".text").all_text_contents() == [HTML, f"You said: {HTML}"]
    expect(page.locator("#list")).to_contain_text("<img src=x")
    expect(page.locator("#list")).to_contain_text("30 min left")
    assert page.locator("img, b").count() == 0
    with page.expect_download() as download:
        page.get_by_role("button", name="Export").click()
    assert json.loads(download.value.path().read_text())["messages"][0]["content"] == HTML


def test_the_window_is_marked_and_regenerate_replaces_the_answer(page, model):
    for text in "one", "two", "three":
        say(page, text)
    expect(page.locator(".window + .message .text")).to_have_text("two")
    asked = len(model.requests)
    page.get_by_role("button", name="Regenerate").click()
    expect(page.get_by_role("button", name="Regenerate")).to_be_enabled()
    expect(page.locator(".text")).to_have_count(6)
    assert len(model.requests) == asked + 1


def test_two_conversations_stream_side_by_side_and_stop_separately(page):
    say(page, "stall left", wait=False)
    page.locator("#new").click()
    expect(page.locator("#list li")).to_have_count(2)
    say(page, "stall right", wait=False)
    page.locator("#list .beside").last.click()
    expect(page.locator(".assistant .text")).to_have_text(["You said: "] * 2)
    expect(page.locator("#stats")).to_contain_text("Waiting: 0")
    page.keyboard.press("Escape")
    expect(page.locator(".pane .notice")).to_have_text(["", "Stopped."])
    expect(page.locator(".assistant .who")).to_have_text(["Assistant", "Assistant · interrupted"])


def test_a_second_tab_hears_busy_and_keeps_its_text(page):
    say(page, "stall", wait=False)
    expect(page.locator(".assistant .text")).to_have_text("You said: ")
    other = page.context.new_page()
    other.goto(page.url)
    expect(other.get_by_label("Your message")).to_be_focused()
    say(other, "me too")
    expect(other.locator(".pane .notice")).to_contain_text("busy")
    expect(other.get_by_label("Your message")).to_have_value("me too")
    other.get_by_role("button", name="Stop").click()
    expect(page.locator(".pane .notice")).to_have_text("Stopped.")


def test_a_model_failure_is_said_and_the_question_comes_back(page):
    say(page, "fail")
    expect(page.locator(".pane .notice")).to_contain_text("The model failed")
    expect(page.get_by_label("Your message")).to_have_value("fail")
    expect(page.locator(".message")).to_have_count(0)


def test_it_fits_a_phone_and_deletes(page):
    page.set_viewport_size({"width": 340, "height": 640})
    say(page, "x" * 500)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    expect(page.get_by_role("button", name="Send")).to_be_in_viewport(ratio=1)
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#list li, .pane")).to_have_count(0)


def test_expiry_is_said_without_any_action(browser, tmp_path):
    with (
        serving(["actors.demo", "--lifetime", "2"], tmp_path) as server,
        browser.new_page() as page,
    ):
        page.goto(server.url)
        expect(page.locator(".pane .notice")).to_contain_text("has expired")
        expect(page.get_by_role("button", name="Send")).to_be_disabled()
