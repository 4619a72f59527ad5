"""A commit may erase a position in the middle of the log, and insert another message there.

This tests the private module `actors.stores._steps`.
"""

import pytest

from actors._engine.conversations.mailbox import Write
from actors._history.log.entries import BODY
from actors._history.log.records import Record, RecordChange, Selection
from actors.stores import SQLiteStore
from tests.stores.test_sqlite_files import on_disk
from tests.support import A, U, roomy, texts, until
from tests.support.tuning import tune

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])


async def overwrite(chats, cid, position, text):
    """It erases every record of the kind "note" too."""

    def adjust(change):
        old = change.base.window.entries[position]
        change.erased = ((position, position),)
        change.inserted = [(*old[:BODY], text, *old[BODY + 1 :])]
        change.state.generation += 1
        change.change_records(RecordChange(erase=[Selection("note")]))

    engine = chats._lifespan.engine()
    engine.hooks.before_commit.append(adjust)
    await engine.roster.ask("ann", cid, Write(lambda draft: None))
    engine.hooks.before_commit.remove(adjust)


async def test_a_message_that_is_inserted_again_keeps_its_place_in_the_log(store):
    async with roomy(store, keep_transcript=True) as one, roomy(store) as two:
        cid = await one.create("ann")
        await one.add("ann", cid, U("0"), A("1"), U("2"), A("3"))
        await two.get("ann", cid)
        await overwrite(one, cid, 1, "again")
        await two.add("ann", cid, U("4"))
        assert texts(await two.get("ann", cid)) == ["0", "again", "2", "3", "4"]
        page = await two.transcript("ann", cid, limit=2)
        assert [entry.message.text for entry in page.items] == ["0", "again"]


@pytest.mark.parametrize("times", [1, 3000], ids=["short", "over several pages"])
async def test_a_replaced_message_and_erased_records_leave_sqlites_files(
    tmp_path, monkeypatch, times
):
    tune(monkeypatch, sqlite_log_emptying_seconds=0.05)
    async with roomy(SQLiteStore(tmp_path / "chats.db")) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("0"), A("SECRET SAID" * times), U("2"))
        note = RecordChange([Record("note", body=b"SECRET NOTED" * times)])
        await chats._roster().ask("ann", cid, Write(lambda draft: draft.change_records(note)))
        # A checkpoint can move the text past one look.
        await until(lambda: on_disk(tmp_path, "SECRET SAID") and on_disk(tmp_path, "SECRET NOTED"))
        await overwrite(chats, cid, 1, "")
        await until(lambda: not on_disk(tmp_path, "SECRET"))
