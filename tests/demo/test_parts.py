"""What a message can hold: Markdown, reasoning, tool calls and files."""

import base64

import pytest
from playwright.sync_api import expect

from tests.demo.tab import Tab
from tests.web.support import PNG

pytestmark = pytest.mark.thorough

HTML = "<img src=x onerror=alert(1)><script>alert(1)</script><b>bold</b>"
RENAME = 'call rename_chat {"title": "Mine"}'
HAND_OVER = """([kind, name, type, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], name, { type }));
  const options = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
  const event = new (kind === "paste" ? ClipboardEvent : DragEvent)(kind, options);
  document.querySelector("textarea").dispatchEvent(event);
}"""


def attach(tab, name, media_type, data, by="drop"):
    tab.page.evaluate(HAND_OVER, [by, name, media_type, list(data)])


def test_markdown_is_rendered_and_code_can_be_copied(tab):
    tab.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    code = "if a < b:\n    print('<b>')"
    tab.ask(f"say **bold**\n\n- item\n\n| a |\n|--:|\n| 1 |\n\n```python\n{code}\n```")
    answer = tab.texts.last
    expect(answer.locator("strong, li, td[align=right]")).to_have_text(["bold", "item", "1"])
    expect(answer.locator("figcaption")).to_have_text("python")
    tab.button("Copy code").click()
    tab.until(lambda: tab.page.evaluate("navigator.clipboard.readText()") == code)


def test_html_stays_text_wherever_it_is_shown(tab):
    tab.ask(HTML)
    tab.shows(HTML, f"You said: {HTML}")
    tab.page.get_by_label("Search").fill("onerror")
    expect(tab.page.locator(".hits small").last).to_contain_text("<img src=x")
    expect(tab.page.locator("body :is(img, script, b:text('bold'))")).to_have_count(0)


def test_a_reply_can_load_no_image_and_link_to_no_script(tab, script):
    image = f"{script.environment['OPENAI_BASE_URL']}/a.png"
    tab.ask(f"say ![chart]({image}) [click](javascript:alert(1))")
    expect(tab.texts.last).to_have_text("chart [click](javascript:alert(1))")
    expect(tab.texts.last.locator("a")).to_have_attribute("href", image)
    expect(tab.texts.last.locator("a")).to_have_attribute("rel", "noopener noreferrer")
    expect(tab.page.locator("img")).to_have_count(0)


def test_the_policy_would_stop_an_outside_image_that_got_past_the_sanitiser(tab, script):
    load = """(src) => new Promise((resolve) => {
      document.addEventListener("securitypolicyviolation", (e) => resolve(e.violatedDirective));
      Object.assign(new Image(), { src, onerror: () => setTimeout(resolve, 5000, "requested") });
    })"""
    assert tab.page.evaluate(load, f"{script.environment['OPENAI_BASE_URL']}/a.png") == "img-src"


def test_reasoning_is_open_while_it_streams_and_then_folds_away(tab, script):
    thought = tab.page.get_by_text("Let me <b>see</b>.")
    tab.send("ponder")
    expect(thought).to_be_visible()
    script.may_go_on.set()
    tab.shows("ponder", "Yes.")
    expect(thought).to_be_hidden()
    tab.page.reload()
    tab.log.get_by_text("Reasoning").click()
    expect(thought).to_be_visible()


@pytest.mark.parametrize(
    ("button", "status", "title"), [("Approve", "Approved", "Mine"), ("Deny", "Denied", RENAME)]
)
def test_a_tool_waits_through_a_reload_and_runs_only_if_approved(tab, button, status, title):
    card = tab.page.get_by_role("group", name="Tool call")
    tab.ask(RENAME)
    tab.page.reload()
    expect(card).to_contain_text('"title": "Mine"')
    expect(tab.page.locator(".activity")).to_have_text("Needs approval")
    expect(tab.page.locator("h2")).to_have_text(RENAME)
    tab.button(button).click()
    expect(tab.texts.last).to_contain_text("You said: The")
    tab.shows_idle()
    expect(card.locator(".badge")).to_have_text(status)
    expect(tab.button("Approve")).to_have_count(0)
    expect(tab.page.locator("h2")).to_have_text(title)


@pytest.mark.parametrize("by", ["paste", "drop"])
def test_a_picture_reaches_the_model_and_shows_after_a_reload(tab, script, by):
    attach(tab, "dot.png", "image/png", PNG, by)
    tab.ask("look")
    picture, _ = script.requests[-1]["messages"][-1]["content"]
    assert picture["image_url"]["url"] == f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    tab.page.reload()
    expect(tab.log.get_by_alt_text("dot.png")).to_have_js_property("naturalWidth", 1)


def test_files_can_be_chosen_taken_off_again_and_kept_through_an_edit(tab, script):
    files = [
        ("a.png", "image/png", PNG),
        ("b.csv", "text/csv", b"x,y"),
        ("c.txt", "text/plain", b"no"),
    ]
    with tab.page.expect_file_chooser() as chooser:
        tab.button("Attach files").click()
    chooser.value.set_files([{"name": n, "mimeType": t, "buffer": b} for n, t, b in files])
    tab.button("Remove c.txt").click()
    tab.ask("one")
    tab.edit("two")
    sent = script.requests[-1]["messages"][-1]["content"]
    assert [part.get("text", part["type"]) for part in sent] == ["image_url", "x,y", "two"]
    with tab.page.expect_download() as download:
        tab.log.get_by_role("link", name="b.csv").click()
    assert download.value.path().read_bytes() == b"x,y"


def test_a_file_that_no_model_takes_is_refused_and_the_question_stays(tab, script):
    attach(tab, "a.bin", "application/octet-stream", b"\0\1\2")
    tab.type("one")
    expect(tab.notice).to_contain_text("A file must be a GIF")
    tab.button("Remove a.bin").click()
    expect(tab.box).to_have_value("one")
    attach(tab, "empty.txt", "text/plain", b"")
    expect(tab.notice).to_contain_text("empty.txt is empty")
    assert script.requests == []


@pytest.mark.parametrize(
    ("suggestion", "shown"),
    [
        ("Markdown", ".code ~ table"),
        ("Reasoning", ".reasoning + .markdown"),
        ("A tool", "[data-state=output-available] + .markdown"),
        ("An approval", "[data-state=approval-requested]"),
        ("Reload in mid-answer", ".live :text('1, 2, 3')"),
        ("A failure", ".failure.error"),
    ],
)
def test_the_stand_in_shows_what_the_empty_page_suggests(context, stand_in, suggestion, shown):
    tab = Tab(context, stand_in.url)
    tab.page.get_by_text(suggestion, exact=True).click()
    expect(tab.page.locator(shown)).to_be_visible()
