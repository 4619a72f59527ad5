"""What a stranger can learn from names and branches, and what erasure leaves of them."""

import logging
from uuid import uuid4

import anyio
import pytest

from actors import ActorsError, ConversationUnavailable, MessageUnavailable
from tests.branches.support import EVERY_PLACE, instead
from tests.support import A, U, everything_in, stalled

SECRET, NAME, ALIAS = "MARKER-7f3a", "NAME-91c2", "ALIAS-40de"


async def branched(chats):
    """A named conversation with a restored id, two branches and metadata throughout."""
    messages = [{"id": ALIAS, "message": U(SECRET)}]
    cid = await chats.restore("ann", {"messages": messages, "name": NAME})
    ids = await instead(chats, cid, ALIAS, U(SECRET), A(SECRET))
    await chats.update_metadata("ann", cid, {"title": SECRET})
    await chats.update_metadata("ann", cid, {"comment": SECRET}, message_id=ALIAS)
    return cid, ids[SECRET]


def calls_by_id(chats, owner, cid, message_id):
    yield lambda: chats.info(owner, cid)
    yield lambda: chats.export(owner, cid)
    yield lambda: chats.transcript(owner, cid, newest_first=True, cursor="-1")
    yield lambda: chats.update_metadata(owner, cid, {})
    yield lambda: chats.update_metadata(owner, cid, {"title": "taken"})
    for id in message_id, ALIAS, "unknown":
        yield lambda id=id: chats.switch_branch(owner, cid, id)
        yield lambda id=id: chats.update_metadata(owner, cid, {"x": 1}, message_id=id)
        yield lambda id=id: chats.run(owner, cid, None, instead_of=id, if_busy="stop")


async def test_a_strangers_conversation_looks_like_one_that_never_was(place):
    async with anyio.create_task_group() as tasks, place.worker() as chats:
        cid, message_id = await branched(chats)
        await chats.transcript("ann", cid)  # so that whatever can be cached is
        running, before = await stalled(tasks, chats, cid), await chats.export("ann", cid)
        for id in cid, uuid4():
            for call in calls_by_id(chats, "bob", id, message_id):
                with pytest.raises(ConversationUnavailable) as caught:
                    await call()
                assert (caught.value.args, vars(caught.value)) == ((), {})
        assert (await chats.conversations("bob", name=NAME)).items == ()
        assert (await chats.conversations("bob", where={"title": SECRET})).items == ()
        assert await chats.restore("bob", {"messages": []}, name=NAME) != cid
        assert await chats.export("ann", cid) == before
        running.resume()
        assert await running.outcome() is None


@EVERY_PLACE
@pytest.mark.parametrize("how", ["delete", "delete_all", "expiry"])
async def test_erasure_leaves_no_name_outline_or_branch(place, clock, how):
    async with place.worker(clock=clock, lifetime=60) as chats:
        cid, message_id = await branched(chats)
        await chats.transcript("ann", cid)
        assert (SECRET in repr(await place.everything())) is not place.sealed
        if how == "expiry":
            clock.advance(60)
        else:
            await (chats.delete("ann", cid) if how == "delete" else chats.delete_all("ann"))
        for call in calls_by_id(chats, "ann", cid, message_id):
            with pytest.raises(ConversationUnavailable):
                await call()
        await chats.purge_expired()
    assert await place.everything() == []


async def test_clear_leaves_only_the_name_and_the_conversations_metadata(place):
    async with place.worker() as chats:
        cid, _ = await branched(chats)
        await chats.update_metadata("ann", cid, {"title": "kept"})
        await chats.clear("ann", cid)
        left = repr(await place.everything())
        assert (NAME in left, ALIAS in left, SECRET in left) == (True, False, False)
        assert await place.bodies() == []
        assert (await chats.info("ann", cid)).metadata == {"title": "kept"}
        with pytest.raises(MessageUnavailable):
            await chats.switch_branch("ann", cid, ALIAS)


async def test_no_text_or_name_reaches_a_log_an_error_or_a_repr(place, caplog):
    caplog.set_level(logging.DEBUG, "actors")
    async with place.worker() as chats:
        cid, _ = await branched(chats)
        data, seen = await chats.export("ann", cid), []
        for call in (
            lambda: chats.restore("ann", data),
            lambda: chats.restore("ann", data | {"current": SECRET}),
            lambda: chats.get_or_create("ann", NAME * 99),
            lambda: chats.switch_branch("ann", cid, SECRET),
            lambda: chats.update_metadata("ann", cid, {SECRET: {SECRET}}),
            lambda: chats.conversations("ann", where={SECRET: {SECRET}}),
            lambda: chats.transcript("ann", cid, cursor=SECRET, newest_first=True),
        ):
            with pytest.raises(ActorsError) as caught:
                await call()
            seen.append(everything_in(caught.value))
        seen += [await chats.info("ann", cid), await chats.transcript("ann", cid)]
    assert "conversation_created" in caplog.text
    assert [word for word in (SECRET, NAME) if word in caplog.text + repr(seen)] == []
