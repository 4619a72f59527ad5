"""Searches of what a database holds: encrypted, damaged, or out of reach."""

import logging

import pytest

from actors import StoreError
from tests.search.support import say, snippets
from tests.support import A, U, roomy, store_at

OLD, NEW = b"o" * 32, b"n" * 32
DAMAGE = "UPDATE {}messages SET body = substr(body, 1, length(body) - 1) WHERE position = "


async def test_a_search_reads_under_every_key_and_stores_nothing(location, sql):
    async with roomy(store_at(location, encryption_keys=[OLD])) as chats:
        id, _ = await say(chats, U("old word"))
    async with roomy(store_at(location, encryption_keys=[NEW, OLD])) as chats:
        await chats.add("ann", id, A("new word"))
        before = await chats.info("ann", id), sql("SELECT count(*) FROM {}records")
        assert await snippets(chats, "word") == ["new word", "old word"]
        assert (await chats.info("ann", id), sql("SELECT count(*) FROM {}records")) == before


@pytest.mark.parametrize("keys", [None, [NEW]], ids=["plain", "encrypted"])
async def test_a_damaged_message_hides_no_other(location, sql, keys, caplog):
    async with roomy(store_at(location, encryption_keys=keys)) as chats:
        await say(chats, U("older word"))
        id, _ = await say(chats, U("first word"), A("second"), U("damaged word"), A("last word"))
        sql(DAMAGE + "2")
        assert await snippets(chats, "word") == ["last word", "first word", "older word"]
    assert caplog.text.count(f"event='conversation_damaged' conversation_id='{id}'") == 1
    assert "word" not in caplog.text


@pytest.fixture
async def interrupted(location, sql):
    """Searches 100 conversations, and runs some SQL when the search has come to the 30th."""

    async def search(statement):
        def on_log(record):  # of the damage, which is the only sign of how far a search has come
            sql(statement)

        logger.addFilter(on_log)
        try:
            return await snippets(chats, "word")
        finally:
            logger.removeFilter(on_log)

    logger = logging.getLogger("actors")
    async with roomy(store_at(location)) as chats:
        for n in reversed(range(100)):
            await say(chats, U(f"word {n}" if n % 10 == 0 else "other"), *[A("word")] * (n == 29))
        sql(DAMAGE + "1")
        yield search


@pytest.mark.thorough
@pytest.mark.parametrize(
    "change", ["SET owner = 'bob'", "SET expiry = 0, deadline = 0"], ids=["given away", "expired"]
)
async def test_what_ceases_to_be_the_owners_in_mid_search_is_not_read(
    interrupted, location, change
):
    change = change if "://" in location else change.replace("'bob'", "CAST('bob' AS BLOB)")
    found = await interrupted("UPDATE {}conversations " + change)
    assert found[:3] == ["word 0", "word 10", "word 20"]
    assert "word 90" not in found


@pytest.mark.thorough
async def test_a_store_that_fails_in_mid_search_raises_its_own_error(interrupted):
    with pytest.raises(StoreError):
        await interrupted("ALTER TABLE {}messages RENAME TO elsewhere")
