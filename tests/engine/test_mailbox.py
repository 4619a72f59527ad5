from functools import partial

import anyio
import pytest

from actors import ConversationBusy, ConversationUnavailable
from tests.replies.answers import at_once, data_of
from tests.support import PATIENCE, A, Call, U, roomy, stalled, texts, until


async def test_a_stalled_turn_delays_no_other_conversation(chats, cid):
    async with anyio.create_task_group() as tasks:
        slow = await stalled(tasks, chats, cid)
        other = await chats.create("ann")
        with anyio.fail_after(PATIENCE):
            async with chats.turn("ann", other) as turn:
                turn.add(U("quick"))
        assert texts(await chats.get("ann", other)) == ["quick"]
        assert not slow.done
        slow.resume()


async def test_requests_run_in_arrival_order_and_peek_does_not_wait():
    async with roomy() as chats, anyio.create_task_group() as tasks:
        cid = await chats.create("ann")
        first = await stalled(tasks, chats, cid)
        calls = []
        for call, *messages in [
            (chats.get,),
            (chats.clear,),
            (chats.add, U("1")),
            (chats.add, U("2")),
            (chats.get,),
        ]:
            calls.append(Call(tasks, call, "ann", cid, *messages))
            await until(lambda: chats.stats().waiting == len(calls))
        assert await chats.peek("ann", cid) == ()
        first.resume()
        assert texts(await calls[0].outcome()) == ["stalled", "late"]
        assert texts(await calls[-1].outcome()) == ["1", "2"]


async def test_a_full_mailbox_refuses_at_once_and_a_cancelled_waiter_frees_its_place():
    async with roomy(mailbox_size=2) as chats, anyio.create_task_group() as tasks:
        cid = await chats.create("ann")
        running = await stalled(tasks, chats, cid)
        waiters = [Call(tasks, chats.add, "ann", cid, U(name)) for name in ("gone", "stays")]
        await until(lambda: chats.stats().waiting == 2)
        refused = await Call(tasks, chats.add, "ann", cid, U("refused")).outcome()
        assert isinstance(refused, ConversationBusy)
        assert "mailbox_size" in str(refused)

        waiters[0].scope.cancel()
        await waiters[0].outcome()
        Call(tasks, chats.add, "ann", cid, U("admitted"))
        await until(lambda: chats.stats().waiting == 2)
        running.resume()
        await until(lambda: chats.stats().waiting == 0)
        assert texts(await chats.get("ann", cid)) == ["stalled", "late", "stays", "admitted"]


async def test_a_burst_on_an_idle_conversation_admits_one_more_than_mailbox_size():
    async with roomy(mailbox_size=3) as chats:
        cid = await chats.create("ann")
        async with anyio.create_task_group() as tasks:
            calls = [Call(tasks, chats.add, "ann", cid, U("x")) for _ in range(10)]
        assert sum(call.error is None for call in calls) == 4


async def test_a_burst_from_a_stranger_never_hears_busy():
    async with roomy(mailbox_size=0) as chats:
        cid = await chats.create("ann")
        async with anyio.create_task_group() as tasks:
            calls = [Call(tasks, chats.get, "eve", cid) for _ in range(10)]
            owner = Call(tasks, chats.get, "ann", cid)
        assert {type(call.error) for call in calls} == {ConversationUnavailable}
        assert owner.result == ()


async def test_reject_refuses_only_while_a_turn_is_running(chats, cid):
    async with anyio.create_task_group() as tasks:
        running = await stalled(tasks, chats, cid)
        with pytest.raises(ConversationBusy):
            async with chats.turn("ann", cid, if_busy="reject"):
                pass
        await chats.stop("ann", cid)
        with pytest.raises(KeyError):
            async with chats.turn("ann", cid, if_busy="reject"):
                raise KeyError
        async with chats.turn("ann", cid, if_busy="reject") as turn:
            turn.add(A("straight after a stop and a rollback"))
        running.resume()
    assert len(await chats.get("ann", cid)) == 1


async def test_queueing_from_the_task_that_holds_the_turn_raises(chats, cid):
    async with chats.turn("ann", cid) as turn:
        for call in chats.get, chats.add, chats.clear:
            with pytest.raises(RuntimeError, match="inside the conversation's turn"):
                await call("ann", cid)
        turn.add(U("unharmed"))
    assert texts(await chats.get("ann", cid)) == ["unharmed"]


async def test_queueing_from_a_child_task_of_the_turn_raises(store):
    async def child():
        for call in (
            *(chats.get, chats.add, chats.clear),
            partial(chats.switch_branch, message_id=first.id),
            partial(chats.run, action=lambda _: anyio.sleep(0)),
            partial(chats.start, answer=at_once("never")),
        ):
            with pytest.raises(RuntimeError, match="inside the conversation's turn"):
                await call("ann", cid)
        assert texts(await chats.peek("ann", cid)) == ["first"]
        await chats.add("ann", other, U("another conversation is free"))

    async def grandchild_in_another_turn():
        async with chats.turn("ann", await chats.create("ann")), anyio.create_task_group() as tasks:
            tasks.start_soon(child)

    async with roomy(store) as chats:
        cid, other = await chats.create("ann"), await chats.create("ann")
        [first] = await chats.add("ann", cid, U("first"))
        with anyio.fail_after(PATIENCE):
            async with chats.turn("ann", cid) as turn, anyio.create_task_group() as tasks:
                tasks.start_soon(child)
                tasks.start_soon(grandchild_in_another_turn)
                turn.add(U("unharmed"))
        assert texts(await chats.get("ann", cid)) == ["first", "unharmed"]


async def test_a_reply_that_is_started_inside_a_turn_may_queue_behind_it(store):
    async def answer(turn):
        yield (await chats.get("ann", outer))[0].text

    async with roomy(store) as chats:
        outer, inner = await chats.create("ann"), await chats.create("ann")
        async with chats.turn("ann", outer) as turn:
            reply = await chats.start("ann", inner, answer)
            await until(lambda: chats.stats().waiting)
            turn.add(U("committed"))
        assert await data_of(reply) == ["committed"]


async def test_a_child_task_that_outlives_its_turn_may_queue_behind_the_next(store):
    async def child():
        await next_is_open.wait()
        seen.extend(texts(await chats.get("ann", cid)))

    seen, next_is_open = [], anyio.Event()
    async with roomy(store) as chats, anyio.create_task_group() as tasks:
        cid = await chats.create("ann")
        async with chats.turn("ann", cid):
            tasks.start_soon(child)
        async with chats.turn("ann", cid) as turn:
            next_is_open.set()
            await until(lambda: chats.stats().waiting)
            turn.add(U("next"))
        await until(lambda: seen)
    assert seen == ["next"]


async def test_a_turn_may_be_released_by_another_task_after_its_own_has_ended(chats, cid):
    scope = chats.turn("ann", cid)
    async with anyio.create_task_group() as tasks:
        turn = await Call(tasks, scope.__aenter__).outcome()
        waiters = [Call(tasks, chats.get, "ann", cid) for _ in range(20)]
        await until(lambda: chats.stats().waiting == 20)
        turn.add(U("handed over"))
        await scope.__aexit__(None, None, None)
    assert all(texts(waiter.result) == ["handed over"] for waiter in waiters)


async def test_reject_does_not_mistake_a_read_or_a_write_for_a_turn(store):
    async with roomy(store) as chats:
        cid = await chats.create("ann")
        async with anyio.create_task_group() as tasks:
            calls = [Call(tasks, call, "ann", cid) for call in (chats.get, chats.add)]
            reject = partial(chats.run, if_busy="reject")
            calls.append(Call(tasks, reject, "ann", cid, lambda _: anyio.sleep(0)))
        assert [call.error for call in calls] == [None] * 3
