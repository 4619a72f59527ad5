"""The examples that no other test runs. The rest are run beside the tests of their subject."""

import base64
import re

import anyio

from actors import TurnAborted
from tests.support import PATIENCE, Call, U, roomy, texts, until
from tests.support.examples import ROOT, load


def test_the_first_chat_prints_what_its_page_says(capsys):
    page = "docs/start/first-chat.md"
    load(page)
    [printed] = re.findall(r"```text\n(.*?)```", (ROOT / page).read_text("utf-8"), flags=re.S)
    assert capsys.readouterr().out == printed


def test_the_manuals_example_of_messages_runs():
    assert load("docs/reference/prompts.md", "Messages").other.role == "user"


async def test_the_manuals_example_of_a_test_passes():
    await load("docs/guides/testing.md").test_it_expires()


async def test_the_example_of_encryption_leaves_no_text_in_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = [base64.b64encode(byte * 32).decode() for byte in (b"\xfb", b"a")]
    monkeypatch.setenv("ACTORS_ENCRYPTION_KEYS", ",".join(keys))
    async with roomy(load("docs/guides/privacy.md").store) as chats:
        await chats.add("ann", await chats.create("ann"), U("SECRET"))
    assert b"SECRET" not in (tmp_path / "chats.db").read_bytes()


async def test_a_retried_question_calls_the_model_once(chats, cid):
    async def model(prompt):
        return answers.pop()

    answers, ask_once = ["second", "first"], load("docs/guides/turns.md").ask_once
    for _ in range(2):
        assert texts(await ask_once(chats, "ann", cid, "q", "key", model)) == ["q", "first"]
    assert answers == ["second"]


async def test_a_new_question_interrupts_the_last_and_keeps_its_text(chats, cid):
    async def model(prompt):
        yield prompt[-1]["content"].upper()
        if len(prompt) == 1:
            await anyio.sleep_forever()

    shown, interrupt = [], load("docs/guides/turns.md").interrupt
    async with anyio.create_task_group() as tasks:
        first = Call(tasks, interrupt, chats, "ann", cid, "a", model, shown.append)
        await until(lambda: shown)
        with anyio.fail_after(PATIENCE):
            await interrupt(chats, "ann", cid, "b", model, shown.append)
    assert isinstance(first.error, TurnAborted)
    messages = await chats.get("ann", cid)
    assert (texts(messages), messages[1].metadata) == (list("aAbB"), {"interrupted": True})
