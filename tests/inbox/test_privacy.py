"""What strangers, logs and the disk can learn of posts, and what erasure leaves of them."""

import logging
from uuid import uuid4

import anyio
import pytest

from actors import ActorsError, ConversationUnavailable, Message, StoreError
from tests.branches.support import EVERY_PLACE
from tests.inbox.support import Bot, after_run, becomes, hang, leftovers, post, posted, waiting
from tests.support import PATIENCE, U, everything_in, roomy, store_at, until

SECRET = "MARKER-7f3a"


async def test_a_strangers_inbox_looks_like_one_that_never_was(place):
    async with place.worker() as chats:
        cid = await chats.create("ann")
        await chats.post("ann", cid, U("one"), key="used")
        for id in cid, uuid4():
            for call in (
                lambda id: chats.inbox("bob", id),
                lambda id: chats.post("bob", id, U("two")),
                lambda id: chats.post("bob", id, U("two"), key="used"),
            ):
                with pytest.raises(ConversationUnavailable) as caught:
                    await call(id)
                assert (caught.value.args, vars(caught.value)) == ((), {})
        assert await waiting(chats, cid) == "one"


@EVERY_PLACE
@pytest.mark.parametrize("how", ["delete", "delete_all", "expiry"])
async def test_erasure_leaves_no_post_key_or_attempt(place, clock, how):
    bot = Bot(hang)
    async with place.worker(clock=clock, lifetime=60, on_post=bot.coroutine, post_delay=0) as chats:
        cid = await posted(chats, "one")
        await until(lambda: bot.runs)
        await chats.post("ann", cid, U("two"), key="k")
        assert await leftovers(place)
        if how == "expiry":
            clock.advance(60)
            with anyio.fail_after(PATIENCE):  # a purge skips the row while its turn is released
                while await leftovers(place):
                    await chats.purge_expired()
        else:
            await (chats.delete("ann", cid) if how == "delete" else chats.delete_all("ann"))
        with pytest.raises(ConversationUnavailable):
            await post(chats, cid, "three")
    assert (await leftovers(place), len(bot.runs)) == ([], 1)


@pytest.mark.parametrize("place", ["sqlite", "sqlite-sealed", "postgres-sealed"], indirect=True)
async def test_posts_are_encrypted_with_the_rest(place):
    async with place.worker() as chats:
        message = Message.user(SECRET, metadata={"from": SECRET})
        await chats.post("ann", await chats.create("ann"), message, key=SECRET)
        assert repr(await leftovers(place)).count(SECRET) == (0 if place.sealed else 2)


@pytest.mark.parametrize("place", ["sqlite-sealed"], indirect=True)
async def test_a_worker_without_the_key_reads_no_post_and_loses_none(place):
    async with place.worker() as chats:
        cid, bot = await posted(chats, SECRET), Bot()
        wrong = store_at(place.location, encryption_keys=[bytes(32)])
        with pytest.raises(StoreError, match="key"):
            async with roomy(wrong, on_post=bot.coroutine, post_delay=0):
                pass
        assert (bot.runs, await waiting(chats, cid)) == ([], SECRET)


@pytest.mark.parametrize("kind", ["coroutine", "generator"])
async def test_no_log_error_or_repr_reveals_a_post(place, clock, caplog, capfd, kind):
    async def fail(turn):
        shown.extend([repr(turn), repr(turn.messages), repr(await chats.inbox("ann", cid))])
        raise LookupError(turn.messages[0].text)

    caplog.set_level(logging.DEBUG)
    bot, shown = Bot(fail, fail, fail), []
    async with place.worker(clock=clock, on_post=getattr(bot, kind), post_retries=[1, 5]) as chats:
        cid = await posted(chats, SECRET)
        for owner, message in (SECRET, U(SECRET)), ("ann", {SECRET: SECRET}), ("ann", SECRET):
            with pytest.raises(ActorsError) as caught:
                await chats.post(owner, cid, message, key=SECRET)
            shown.append(everything_in(caught.value))
        for run in 1, 2, 3:
            clock.advance(5)
            await after_run(chats, cid, bot, run)
        await becomes(chats, cid, SECRET)
    assert "posts_unanswered" in caplog.text
    assert SECRET not in "".join([caplog.text, *capfd.readouterr(), *shown])
