"""The buttons on a message and on a chat."""

import json

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.thorough


def regenerate(tab, versions):
    tab.button("Regenerate").last.click()
    expect(tab.page.locator(".place").last).to_have_text(f"{versions} / {versions}")
    tab.shows_idle()


def test_edits_and_regenerations_are_versions_to_step_through(tab, script):
    tab.ask("one")
    tab.ask("two")
    regenerate(tab, 2)
    assert script.requests[-1] == script.requests[-2]
    tab.edit("other")
    tab.shows("other", "You said: other")
    tab.button("Previous version").click()
    tab.shows("one", "You said: one", "two", "You said: two")
    tab.button("Previous version").last.click()
    expect(tab.page.locator(".place").filter(visible=True)).to_have_text(["1 / 2", "1 / 2"])
    expect(tab.button("Previous version").last).to_be_focused()


def test_an_export_has_the_title_and_every_branch(tab):
    tab.ask("one")
    tab.ask("two")
    regenerate(tab, 2)
    tab.edit("three", nth=1)
    tab.edit("four")
    regenerate(tab, 2)
    with tab.page.expect_download() as download:
        tab.page.get_by_role("link", name="Export").click()
    exported = json.loads(download.value.path().read_text())
    assert (download.value.suggested_filename, exported["title"]) == ("four.json", "four")
    assert len(exported["messages"]) == 10


def test_the_draft_of_an_edit_is_kept_when_another_question_is_edited(tab):
    tab.ask("one")
    tab.ask("two")
    tab.button("Edit").first.click()
    tab.editor.fill("half edited")
    tab.button("Edit").click()
    expect(tab.editor.last).to_have_value("two")
    expect(tab.editor.first).to_have_value("half edited")


def test_typed_text_and_an_unfinished_edit_survive_a_reload(tab):
    tab.ask("one")
    tab.box.fill("half written")
    tab.button("Edit").click()
    tab.editor.fill("half edited")
    tab.page.reload()
    expect(tab.box).to_have_value("half written")
    expect(tab.editor).to_have_value("half edited")
    tab.editor.press("Escape")
    tab.page.reload()
    tab.shows("one", "You said: one")
    expect(tab.editor).to_have_count(0)


def test_the_title_follows_an_edit_of_the_first_question(tab):
    tab.ask("one")
    tab.edit("two")
    expect(tab.page.locator("h2")).to_have_text("two")
    expect(tab.titles).to_have_text(["two"])


def test_a_title_that_is_given_in_mid_reply_outlasts_the_reply(tab, script):
    tab.send("hold")
    tab.button("Rename").click()
    tab.page.keyboard.type("Mine\n")
    expect(tab.titles).to_have_text(["Mine"])
    script.may_go_on.set()
    tab.shows("hold", "You said: hold")
    tab.shows_idle()
    expect(tab.page.locator("h2")).to_have_text("Mine")


def test_a_rating_is_stored_and_can_be_changed_or_taken_back(tab):
    pressed = tab.page.locator("[aria-pressed=true]")
    tab.ask("one")
    tab.button("Good answer").click()
    expect(pressed).to_have_accessible_name("Good answer")
    tab.button("Bad answer").click()
    expect(pressed).to_have_accessible_name("Bad answer")
    tab.page.reload()
    expect(pressed).to_have_accessible_name("Bad answer")
    pressed.click()
    expect(pressed).to_have_count(0)


def test_a_removed_message_leaves_the_page_the_title_and_the_next_prompt(tab, script):
    tab.ask("say 1234")
    tab.button("Remove").first.click()
    expect(tab.page.get_by_text("This message was removed").first).to_be_visible()
    tab.shows("1234")
    tab.button("Remove").click()
    tab.shows()
    tab.ask("next")
    expect(tab.titles).to_have_text(["New chat"])
    assert "1234" not in json.dumps(script.requests[-1])


def test_tokens_are_shown_for_each_answer_and_for_the_chat(tab):
    tab.ask("one")
    tab.ask("two")
    expect(tab.page.locator(".usage").filter(visible=True)).to_have_text(["11 in · 7 out"] * 2)
    expect(tab.page.locator(".tokens")).to_have_text("36 tokens")


def test_an_edit_that_is_refused_keeps_its_text_and_the_focus(tab):
    tab.ask("one")
    tab.button("Edit").click()
    tab.editor.fill("x" * 2001)
    tab.editor.press("Enter")
    expect(tab.notice).to_contain_text("over 2,000 characters")
    expect(tab.editor).to_have_value("x" * 2001)
    expect(tab.editor).to_be_focused()


def test_a_failed_question_that_is_removed_offers_no_retry(tab):
    tab.ask("fail")
    expect(tab.button("Retry")).to_be_visible()
    tab.button("Remove").click()
    expect(tab.page.get_by_text("This message was removed")).to_be_visible()
    expect(tab.failure).to_be_hidden()


def test_a_message_can_be_copied_if_it_has_text(tab):
    tab.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    tab.ask("say **bold**")
    tab.button("Copy").last.click()
    tab.until(lambda: tab.page.evaluate("navigator.clipboard.readText()") == "**bold**")
    tab.ask('call rename_chat {"title": "Mine"}')
    expect(tab.button("Approve")).to_be_visible()
    expect(tab.button("Copy")).to_have_count(3)
