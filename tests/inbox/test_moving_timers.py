"""Timers travel with `export`, `restore`, `import` and `copy`."""

import json

import pytest

from actors import InvalidMessage
from tests.inbox.support import DAY, Bot, after_run, fail
from tests.support import roomy, store_at, until


async def keys_in(chats, cid):
    return [timer["key"] for timer in (await chats.export("ann", cid)).get("timers", [])]


async def test_restored_timers_fire_at_their_old_times_and_a_failed_one_at_once(
    worker, clock, polls
):
    bot = Bot(fail)
    async with worker(bot.coroutine, post_retries=[DAY]) as chats:
        cid = await chats.create("ann")
        for key, after in ("never", float("inf")), ("later", 60), ("failed", 0):
            await chats.wake("ann", cid, after, key=key)
        await after_run(chats, cid, bot, 1)
        data = json.loads(json.dumps(await chats.export("ann", cid)))
        await chats.delete("ann", cid)
        clock.advance(59)
        cid = await chats.restore("ann", data)
        await after_run(chats, cid, bot, 2)
        assert await polls.find_nothing()
        clock.advance(1)
        await after_run(chats, cid, bot, 3)
        assert bot.woken[1:] == [("failed",), ("later",)]
        await chats.wake("ann", cid, None, key="never")
        assert await keys_in(chats, cid) == []


async def test_an_export_can_be_restored_however_many_timers_its_turns_have_set(worker):
    async with worker() as chats:
        cid = await chats.create("ann")
        for hundred in range(4):
            async with chats.turn("ann", cid) as turn:
                for number in range(100):
                    turn.wake(DAY, key=f"{hundred}.{number}")
        copy = await chats.restore("ann", await chats.export("ann", cid))
        assert len(await keys_in(chats, copy)) == 400


TIMER = {"due_at": "2030-01-01T00:00:00Z"}


@pytest.mark.parametrize("place", ["memory"], indirect=True)
@pytest.mark.parametrize(
    ("timers", "cause"),
    [
        ("text", "timers must be a list"),
        ([{"key": "k"}], r"timers\[0\] must have a due_at"),
        ([TIMER | {"every": 5}], "nothing else"),
        ([TIMER | {"key": 7}], r"timers\[0\].key"),
        ([TIMER, TIMER], r"timers\[1\].key repeats"),
    ],
)
async def test_restore_refuses_a_bad_timer_and_says_which_it_is(worker, timers, cause):
    async with worker() as chats:
        with pytest.raises(InvalidMessage, match=cause):
            await chats.restore("ann", {"messages": [], "timers": timers})


@pytest.mark.thorough
async def test_a_later_copy_and_an_import_bring_what_was_set_cancelled_and_fired(
    cli, file, location, tmp_path
):
    async def keys_at(path):
        async with roomy(store_at(str(path))) as there:
            [info] = (await there.conversations("ann")).items
            return await keys_in(there, info.id)

    async def say_nothing(turn):
        runs.append(turn.woken)

    runs = []
    async with roomy(store_at(location)) as chats:
        cid, target = await chats.create("ann"), tmp_path / "copy.db"
        for key, after, expected in ("a", 60, ["a"]), ("b", 90, ["a", "b"]), ("a", None, ["b"]):
            await chats.wake("ann", cid, after, key=key)
            await cli("copy", location, target)
            assert await keys_at(target) == expected
        await chats.wake("ann", cid, 0, key="fired")
        await cli("copy", location, target)
        assert await keys_at(target) == ["fired", "b"]
        async with roomy(store_at(location), on_post=say_nothing):
            await until(lambda: runs)
            await chats.get("ann", cid)
        await cli("copy", location, target)
        assert await keys_at(target) == ["b"]
    lines = file((await cli("export", location)).out)
    await cli("import", tmp_path / "import.db", lines)
    assert await keys_at(tmp_path / "import.db") == ["b"]
