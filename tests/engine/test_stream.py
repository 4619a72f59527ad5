import anyio
import pytest

from actors import AlreadyCommitted, ConversationUnavailable, InvalidMessage, TurnAborted
from tests.support import A, Call, U, stalled, texts, until


class Model:
    """Yields its items, and then ends, raises `then`, or with "stall" waits for ever."""

    def __init__(self, *items, then=None):
        self.items, self.then, self.waiting, self.closed = items, then, False, False

    async def __aiter__(self):
        try:
            for item in self.items:
                yield item
            if self.then == "stall":
                self.waiting = True
                await anyio.sleep_forever()
            if self.then:
                raise self.then
        finally:
            self.closed = True


async def converse(chats, cid, model, **options):
    async with chats.turn("ann", cid, **options) as turn:
        turn.add(U("q"))
        return [item async for item in turn.stream(model)]


async def test_every_item_is_passed_on_and_the_strings_become_one_message(chats, cid):
    assert await converse(chats, cid, Model("Hel", {"usage": 3}, "lo")) == [
        "Hel",
        {"usage": 3},
        "lo",
    ]
    await converse(chats, cid, Model(" ", "\n"))
    assert await chats.get("ann", cid) == (U("q"), A("Hello"), U("q"))


async def test_after_a_break_the_text_so_far_counts_and_the_source_is_closed(chats, cid):
    model = Model("one", "two")
    async with chats.turn("ann", cid) as turn:
        async for _ in turn.stream(model):
            break
        turn.add(U("after"))
    assert model.closed
    assert texts(await chats.get("ann", cid)) == ["one", "after"]


async def test_a_retry_inside_the_turn_drops_the_failed_streams_text(chats, cid):
    async with chats.turn("ann", cid) as turn:
        with pytest.raises(OSError):
            [_ async for _ in turn.stream(Model("bad", then=OSError))]
        [_ async for _ in turn.stream(Model("good"))]
    assert texts(await chats.get("ann", cid)) == ["good"]


async def test_text_that_passes_through_two_streams_is_stored_once(chats, cid):
    async with chats.turn("ann", cid) as turn:
        assert [item async for item in turn.stream(turn.stream(Model("a", "b")))] == ["a", "b"]
    assert texts(await chats.get("ann", cid)) == ["ab"]


async def test_streams_that_run_side_by_side_each_keep_their_text(chats, cid):
    async def slow():
        await other_has_ended.wait()
        yield "slow"

    async def read(items):
        return [item async for item in turn.stream(items)]

    other_has_ended = anyio.Event()
    async with chats.turn("ann", cid) as turn, anyio.create_task_group() as tasks:
        tasks.start_soon(read, slow())
        await anyio.wait_all_tasks_blocked()
        await read(Model("quick"))
        other_has_ended.set()
    assert texts(await chats.get("ann", cid)) == ["quick", "slow"]


async def test_text_that_a_source_reads_in_a_task_of_its_own_is_stored_once(chats, cid):
    async def read(found):
        found += [item async for item in turn.stream(Model("once"))]

    async def relay():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read, found := [])
        yield found[0]

    async with chats.turn("ann", cid) as turn:
        assert [item async for item in turn.stream(relay())] == ["once"]
    assert texts(await chats.get("ann", cid)) == ["once"]


async def test_text_that_passes_through_two_turns_is_stored_in_both(chats, cid):
    other = await chats.create("ann")
    async with chats.turn("ann", cid) as outer, chats.turn("ann", other) as inner:
        assert [item async for item in outer.stream(inner.stream(Model("both")))] == ["both"]
    assert [texts(await chats.get("ann", id)) for id in (cid, other)] == [["both"]] * 2


async def test_streamed_text_that_cannot_be_stored_fails_the_turn(chats, cid):
    with pytest.raises(InvalidMessage, match="surrogate"):
        await converse(chats, cid, Model("\ud83d"))
    assert await chats.get("ann", cid) == ()


@pytest.mark.parametrize("keep_partial", [False, True])
@pytest.mark.parametrize("ending", ["stop", "timeout", "cancel", "error"])
async def test_an_interrupted_stream_is_closed_and_kept_if_asked(
    chats, cid, clock, ending, keep_partial
):
    model = Model("par", "tial", then=OSError if ending == "error" else "stall")
    async with anyio.create_task_group() as tasks:
        call = Call(tasks, lambda: converse(chats, cid, model, keep_partial=keep_partial))
        await until(lambda: model.waiting or model.closed)
        if ending == "stop":
            await chats.stop("ann", cid)
        elif ending == "timeout":
            clock.advance(600)
        elif ending == "cancel":
            call.scope.cancel()
    expected = {"error": OSError, "cancel": type(None)}.get(ending, TurnAborted)
    assert type(call.error) is expected
    assert model.closed
    kept = (U("q"), A("partial", metadata={"interrupted": True}))
    assert await chats.get("ann", cid) == (kept if keep_partial else ())


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_source_may_hold_a_scope_across_yields_and_await_in_its_clean_up(chats, cid):
    steps = []

    async def source():
        try:
            with anyio.fail_after(60):
                yield "text"
                steps.append("waiting")
                await anyio.sleep_forever()
        finally:
            await anyio.lowlevel.checkpoint()
            steps.append("closed")

    async def action(turn):
        return [item async for item in turn.stream(source())]

    async with anyio.create_task_group() as tasks:
        call = Call(tasks, chats.run, "ann", cid, action)
        await until(lambda: steps)
        await chats.stop("ann", cid)
    assert (call.error.reason, steps) == ("stopped", ["waiting", "closed"])


async def test_closing_a_generator_that_holds_the_turn_releases_it(chats, cid):
    model = Model("one", then="stall")

    async def events():
        async with chats.turn("ann", cid, keep_partial=True) as turn:
            async for item in turn.stream(model):
                yield item

    generator = events()
    await anext(generator)
    await generator.aclose()
    assert model.closed
    assert texts(await chats.get("ann", cid)) == ["one"]


@pytest.mark.parametrize(("begun", "expected"), [((), "old"), (("new",), "new")])
async def test_a_rewind_is_kept_only_once_a_new_reply_has_begun(chats, cid, begun, expected):
    await chats.add("ann", cid, U("q"), A("old"))
    with pytest.raises(OSError):
        async with chats.turn("ann", cid, keep_partial=True) as turn:
            turn.add(turn.rewind()[0])
            [_ async for _ in turn.stream(Model(*begun, then=OSError))]
    assert texts(await chats.peek("ann", cid)) == ["q", expected]


async def test_a_partial_turn_uses_up_its_key_and_an_empty_one_does_not(chats, cid):
    with pytest.raises(OSError):
        async with chats.turn("ann", cid, key="k", keep_partial=True):
            raise OSError
    with pytest.raises(OSError):
        await converse(chats, cid, Model(then=OSError), key="k", keep_partial=True)
    with pytest.raises(AlreadyCommitted):
        await converse(chats, cid, Model(), key="k")


async def test_a_body_can_decline_to_keep_a_failure(chats, cid):
    with pytest.raises(OSError):
        async with chats.turn("ann", cid, keep_partial=True) as turn:
            turn.add(U("q"))
            turn.keep_partial = False
            raise OSError
    assert await chats.get("ann", cid) == ()


async def test_deletion_never_commits_a_partial_turn(chats, cid):
    async with anyio.create_task_group() as tasks:
        running = await stalled(tasks, chats, cid, keep_partial=True)
        await chats.delete("ann", cid)
        running.resume()
    assert isinstance(running.error, ConversationUnavailable)
    assert (await chats.conversations("ann")).items == ()


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_break_lets_a_source_leave_the_scope_that_it_holds(chats, cid):
    async def source():
        with anyio.fail_after(1234):
            yield "text"

    async def action(turn):
        async for _ in turn.stream(source()):
            break

    await chats.run("ann", cid, action)
    assert anyio.current_effective_deadline() == float("inf")


async def test_run_is_cancelled_and_raises_plainly_with_a_stream_in_a_child_task(chats, cid):
    async def action(turn):
        async def drain():
            [_ async for _ in turn.stream(model)]

        async with anyio.create_task_group() as children:
            children.start_soon(drain)
            await anyio.sleep_forever()

    model = Model(then="stall")
    async with anyio.create_task_group() as tasks:
        call = Call(tasks, chats.run, "ann", cid, action)
        await until(lambda: model.waiting)
        await chats.stop("ann", cid)
    assert type(call.error) is TurnAborted


async def test_a_source_that_arrives_after_the_revocation_is_still_closed(chats, cid):
    send, source = anyio.create_memory_object_stream()
    with send, pytest.raises(TurnAborted):
        async with chats.turn("ann", cid) as turn:
            await chats.stop("ann", cid)
            turn.stream(source)
    assert send.statistics().open_receive_streams == 0


async def test_a_partial_turn_is_marked_even_after_a_replace(chats, cid):
    with pytest.raises(OSError):
        async with chats.turn("ann", cid, keep_partial=True) as turn:
            turn.add(U("q"), A("half"))
            turn.replace(turn.messages)
            raise OSError
    assert (await chats.get("ann", cid))[-1] == A("half", metadata={"interrupted": True})
