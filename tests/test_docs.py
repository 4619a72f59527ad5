"""The examples that no other test runs, and the manual's references to files and tests."""

import base64
import re

import pytest

from tests.support import U
from tests.support.examples import ROOT, load

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_readmes_example(capsys):
    load("README.md")
    expected = ["Hello", "I was sent 2 messages.", "And now?", "I was sent 4 messages."]
    assert capsys.readouterr().out == f"{expected}\n"


def test_the_example_of_messages():
    assert load("docs/prompts.md", "Messages").other.role == "user"


async def test_the_example_of_a_test():
    await load("docs/reference.md").test_it_expires()


async def test_the_example_of_a_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHAT_KEY", base64.b64encode(b"\xfb" * 32).decode())
    async with load("docs/stores.md").chats as chats:
        await chats.add("ann", await chats.create("ann"), U("SECRET"))
    assert b"SECRET" not in (tmp_path / "chats.db").read_bytes()


def test_every_test_that_the_guarantees_name_exists():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/guarantees.md").read_text(encoding="utf-8"))
    assert named
    assert [name for name in named if f"def {name}(" not in source] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_file_names_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), flags=re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
    for name in re.findall(r"`([\w/]+\.py)`", text):
        assert (ROOT / name).exists() or (ROOT / "actors" / name).exists(), name
