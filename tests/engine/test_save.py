"""`save` and `set_partial`: what a turn keeps when it does not reach its end."""

import asyncio

import anyio
import pytest

from actors import AlreadyCommitted, InvalidMessage, MessageWindow, TurnAborted
from tests.engine.test_stream import Model
from tests.support import A, Call, S, U, roomy, texts, until

MARK = {"interrupted": True}
CALL = {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "type": "function"}]}


async def test_a_failure_goes_back_only_to_the_last_save_which_used_up_the_key(store):
    async with roomy(store) as chats, roomy(store) as other:
        cid = await chats.create("ann")
        with pytest.raises(OSError):
            async with chats.turn("ann", cid, key="k") as turn:
                turn.add(U("saved"))
                turn.metadata["step"] = 1
                await turn.save()
                assert await other.peek("ann", cid) == turn.saved == (U("saved"),)
                assert (await other.info("ann", cid)).busy
                turn.add(A("lost"))
                turn.metadata["step"] = 2
                raise OSError
        assert [m.id for m in await other.get("ann", cid)] == [m.id for m in turn.saved]
        assert (await other.info("ann", cid)).metadata == {"step": 1}
        with pytest.raises(AlreadyCommitted):
            await other.add("ann", cid, key="k")


@pytest.mark.parametrize("fails", [False, True])
async def test_eviction_waits_for_the_end_of_the_turn(store, fails):
    async with roomy(store, window=MessageWindow(2)) as chats:
        cid = await chats.create("ann")
        with pytest.raises(OSError) if fails else anyio.CancelScope():
            async with chats.turn("ann", cid) as turn:
                for step in "1234":
                    turn.add(U(step))
                    await turn.save()
                assert texts(turn.messages) == texts(await chats.peek("ann", cid)) == list("1234")
                if fails:
                    raise OSError
        assert texts(await chats.peek("ann", cid)) == list("34")
        assert texts(turn.saved) == list("1234")


async def test_a_save_takes_in_streamed_text_and_makes_a_rewind_final(chats, cid):
    await chats.add("ann", cid, U("q"), A("old"))
    with pytest.raises(OSError):
        async with chats.turn("ann", cid, keep_partial=True) as turn:
            turn.add(turn.rewind()[0])
            await turn.save()
            assert texts(await chats.peek("ann", cid)) == ["q"]
            async for piece in turn.stream(Model("one", "two", then=OSError)):
                if piece == "one":
                    await turn.save()
    assert await chats.get("ann", cid) == (U("q"), A("one"), A("two", metadata=MARK))


async def test_a_failed_save_keeps_the_draft(chats, cid):
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q"))
        turn.metadata["bad"] = {"a set"}
        with pytest.raises(InvalidMessage):
            await turn.save()
        assert turn.saved == ()
        del turn.metadata["bad"]
        await turn.save()
    assert texts(await chats.get("ann", cid)) == ["q"]


async def test_edits_made_while_a_save_is_under_way_are_neither_lost_nor_stored_twice(store):
    async with roomy(store, keep_transcript=True) as chats:
        cid = await chats.create("ann")
        async with chats.turn("ann", cid) as turn, anyio.create_task_group() as tasks:
            for n in range(30):
                turn.add(U(str(n)), A("regretted"))
                tasks.start_soon(turn.save)
                await anyio.sleep(0.001 * (n % 3))
                turn.add(turn.rewind()[0])
                turn.metadata[str(n)] = n
        said = [entry.message for entry in (await chats.transcript("ann", cid)).items]
        assert texts(said) == [str(n) for n in range(30)]
        assert [m.id for m in turn.saved] == [m.id for m in said]
        assert len((await chats.info("ann", cid)).metadata) == 30


async def test_a_cancelled_save_stores_nothing_twice(store):
    async with roomy(store) as chats:
        cid = await chats.create("ann")
        async with chats.turn("ann", cid) as turn:
            for n in range(20):
                turn.add(U(str(n)))
                with anyio.move_on_after(n / 10_000):
                    await turn.save()
        assert texts(await chats.get("ann", cid)) == [str(n) for n in range(20)]


async def test_a_save_after_a_stop_elsewhere_raises_and_keeps_the_partial_turn(store):
    async with roomy(store) as one, roomy(store) as two, anyio.create_task_group() as tasks:
        cid = await one.create("ann")
        with pytest.raises(TurnAborted, match="stopped"):
            async with one.turn("ann", cid, keep_partial=True) as turn:
                tasks.start_soon(two.stop, "ann", cid)
                for added in range(1, 100_000):
                    turn.add(A(str(added)))
                    await turn.save()
        stored = await two.get("ann", cid)
        assert texts(stored) == texts(turn.saved) == [str(n + 1) for n in range(len(stored))]
        assert len(stored) >= added - 1


async def test_a_new_system_message_replaces_the_old_across_a_save():
    async with roomy(window=None) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, S("old"))
        async with chats.turn("ann", cid) as turn:
            turn.add(S("new"))
            await turn.save()
            turn.add(S("and this"), U("q"))
            assert (turn.owner, turn.system) == ("ann", "new\n\nand this")
        assert texts(await chats.get("ann", cid)) == ["new", "and this", "q"]


def cancelled():
    raise asyncio.CancelledError


async def stopped_in_mid_stream(chats, cid, prepare):
    async def body(turn):
        turn.add(U("q"))
        await prepare(turn)
        [_ async for _ in turn.stream(model)]

    model = Model("par", "tial", then="stall")
    async with anyio.create_task_group() as tasks:
        call = Call(tasks, lambda: chats.run("ann", cid, body, keep_partial=True))
        await until(lambda: model.waiting)
        await chats.stop("ann", cid)
    assert call.error.reason == "stopped"
    return (await chats.peek("ann", cid))[1:]


async def test_a_snapshot_is_taken_once_and_stands_in_for_all_the_streamed_text(chats, cid):
    async def prepare(turn):
        turn.set_partial(lambda: seen.append(texts(turn.messages)) or [CALL])
        [_ async for _ in turn.stream(Model("an earlier stream"))]

    seen = []
    [kept] = await stopped_in_mid_stream(chats, cid, prepare)
    assert (kept.to_dict(), kept.metadata) == (CALL, MARK)
    assert seen == [["q", "an earlier stream", "partial"]]


@pytest.mark.parametrize(
    "spoiled_by", ["raising", "a cancellation", "a bad message", "add", "save"]
)
async def test_without_a_good_snapshot_the_text_is_kept(chats, cid, spoiled_by):
    async def prepare(turn):
        snapshots = {"raising": lambda: 1 / 0, "a bad message": lambda: [CALL, 7]}
        snapshots["a cancellation"] = cancelled
        turn.set_partial(snapshots.get(spoiled_by, lambda: [CALL]))
        if spoiled_by == "add":
            turn.add()
        if spoiled_by == "save":
            await turn.save()

    assert await stopped_in_mid_stream(chats, cid, prepare) == (A("partial", metadata=MARK),)


@pytest.mark.parametrize("keep_partial", [False, True])
async def test_a_snapshot_is_called_only_for_an_interrupted_partial_turn(chats, cid, keep_partial):
    calls = []
    with anyio.CancelScope() if keep_partial else pytest.raises(OSError):
        async with chats.turn("ann", cid, keep_partial=keep_partial) as turn:
            turn.set_partial(lambda: calls.append(1) or [CALL])
            [_ async for _ in turn.stream(Model("whole", then=None if keep_partial else OSError))]
    assert (calls, texts(await chats.get("ann", cid))) == ([], ["whole"] * keep_partial)


@pytest.mark.parametrize("read_first", [False, True])
async def test_a_partial_turn_keeps_its_metadata_whenever_that_was_first_read(
    chats, cid, read_first
):
    await chats.add("ann", cid, U("q"), A("old"))
    with pytest.raises(OSError):
        async with chats.turn("ann", cid, keep_partial=True) as turn:
            assert not (read_first and turn.metadata)
            turn.add(turn.rewind()[0])
            turn.metadata["tried"] = True
            raise OSError
    assert texts(await chats.get("ann", cid)) == ["q", "old"]
    assert (await chats.info("ann", cid)).metadata == {"tried": True}


async def test_a_question_that_is_asked_again_loses_its_mark_and_a_cut_answer_does_not(chats, cid):
    with pytest.raises(OSError):
        async with chats.turn("ann", cid, keep_partial=True) as turn:
            turn.add(U("q", metadata={"mine": 1}))
            raise OSError
    copy = await chats.create("ann")
    assert (await chats.add("ann", copy, *turn.saved))[0].metadata == {"mine": 1} | MARK
    async with chats.turn("ann", cid) as turn:
        turn.add(*turn.rewind()[:1], A("cut", metadata=MARK))
    async with chats.turn("ann", cid) as turn:
        turn.add(*turn.rewind())
    assert await chats.get("ann", cid) == (U("q", metadata={"mine": 1}), A("cut", metadata=MARK))


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        ("nothing", ["Waves 🌊 ahead"]),
        ("a save", ["Waves ", "🌊 ahead"]),
        ("a failure", ["Waves "]),
    ],
)
async def test_an_emoji_that_is_split_between_chunks_is_made_whole(chats, cid, between, expected):
    with pytest.raises(OSError) if between == "a failure" else anyio.CancelScope():
        async with chats.turn("ann", cid, keep_partial=True) as turn:
            async for piece in turn.stream(Model("Waves \ud83c", "\udf0a ahead")):
                if piece.startswith("Waves"):
                    assert texts(turn.messages) == ["Waves "]
                    if between == "a save":
                        await turn.save()
                    if between == "a failure":
                        raise OSError
    assert texts(await chats.get("ann", cid)) == expected


async def test_a_stream_that_never_ends_is_refused(chats, cid):
    async def endless():
        while True:
            yield "x" * 2**20

    with pytest.raises(InvalidMessage, match="32 MiB"):
        async with chats.turn("ann", cid) as turn:
            [None async for _ in turn.stream(endless())]
