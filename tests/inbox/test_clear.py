"""A clear erases the posts that were made before it was called, whatever the clocks say."""

from functools import partial

import anyio
import pytest

from actors.testing import ManualClock
from tests.inbox.support import history, post, posted, waiting
from tests.support import Call, U, stalled, texts, until
from tests.support.inside import backend_of, cutoff_probe


async def clear_in_a_turn(chats, owner, cid):
    async with chats.turn(owner, cid) as turn:
        turn.clear()


@pytest.mark.parametrize("in_a_turn", [False, True], ids=["clear", "turn.clear"])
async def test_at_one_clock_reading_the_order_of_post_and_clear_decides(place, clock, in_a_turn):
    async with place.worker(clock=clock) as one, place.worker(clock=clock) as two:
        clear = partial(clear_in_a_turn, one) if in_a_turn else one.clear
        cid = await one.create("ann")
        for poster in one, two:
            await post(poster, cid, "before")
            await clear("ann", cid)
            assert await waiting(one, cid) == ""
            await post(poster, cid, "after")
            assert await waiting(one, cid) == "after"


async def test_posts_and_clears_that_are_under_way_together_keep_their_order(place, clock):
    async with place.worker(clock=clock) as chats:
        cid = await chats.create("ann")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(post, chats, cid, "first")
            tasks.start_soon(chats.clear, "ann", cid)
            tasks.start_soon(post, chats, cid, "second")
            tasks.start_soon(chats.clear, "ann", cid)
            tasks.start_soon(post, chats, cid, "third")
        assert await waiting(chats, cid) == "third"


async def test_a_clear_erases_a_post_that_is_still_on_its_way(place, monkeypatch):
    async def slow_for_a_post(edit):
        if edit.change.put:  # as if it were large, or had met a locked row
            await anyio.sleep(0.1)
        return await edit_records(edit)

    async with place.worker() as chats:
        cid, backend = await chats.create("ann"), backend_of(chats)
        edit_records = backend.edit_records
        monkeypatch.setattr(backend, "edit_records", slow_for_a_post)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(post, chats, cid, "slow")
            tasks.start_soon(chats.clear, "ann", cid)
        assert await waiting(chats, cid) == ""


@pytest.mark.parametrize("ahead", [0, 7200, -7200], ids=["same", "fast", "slow"])
@pytest.mark.parametrize("is_elsewhere", [False, True], ids=["same worker", "another worker"])
async def test_a_queued_clear_erases_only_the_posts_made_before_it_was_called(
    place, clock, is_elsewhere, ahead
):
    its_clock = ManualClock() if ahead else clock
    (its_clock if ahead > 0 else clock).advance(abs(ahead))
    async with (
        anyio.create_task_group() as tasks,
        place.worker(clock=clock) as chats,
        place.worker(clock=its_clock) as other,
    ):
        cid, poster = await chats.create("ann"), other if is_elsewhere else chats
        running = await stalled(tasks, chats, cid)
        await other.post("ann", cid, U("before"), key="before")
        clearing = Call(tasks, chats.clear, "ann", cid)
        await until(lambda: chats.stats().waiting)
        if is_elsewhere:  # which cannot know of the clear until the store has answered it
            await until(cutoff_probe(chats, "ann", cid))
        await poster.post("ann", cid, U("after"), key="after")
        running.resume()
        assert await clearing.outcome() is None
        assert (await history(chats, cid), await waiting(chats, cid)) == ("", "after")
        assert await chats.post("ann", cid, U("again"), key="after") is False
        assert await chats.post("ann", cid, U("again"), key="before") is True


@pytest.mark.parametrize("receives", [False, True])
async def test_a_turns_clear_erases_only_the_posts_made_before_it(place, clock, receives):
    async with place.worker(clock=clock) as chats:  # so that all of it happens at one instant
        cid = await posted(chats, "before")
        async with chats.turn("ann", cid) as turn:
            turn.clear()
            await post(chats, cid, "after")
            if receives:
                assert texts(await turn.receive()) == ["after"]
        found = await history(chats, cid), await waiting(chats, cid)
        assert found == (("after", "") if receives else ("", "after"))


async def test_a_clear_that_is_rolled_back_erases_no_post(place):
    async with place.worker() as chats:
        cid = await posted(chats, "one")
        with pytest.raises(LookupError):
            async with chats.turn("ann", cid) as turn:
                turn.clear()
                assert await turn.receive() == ()
                raise LookupError
        await chats.get("ann", cid)
        assert await waiting(chats, cid) == "one"
