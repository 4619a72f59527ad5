"""Starting a reply: refusals, retries, failures and the shutdown."""

import asyncio
import contextvars
import gc
import subprocess
import sys
import weakref
from datetime import UTC, datetime
from functools import partial
from itertools import count, product

import anyio
import pydantic
import pytest

from actors import (
    AlreadyCommitted,
    ConversationBusy,
    ConversationUnavailable,
    InvalidMessage,
    MessageUnavailable,
    StoreError,
    SupervisorClosed,
)
from tests.engine.test_stream import Model
from tests.replies.answers import Answer, at_once, data_of
from tests.support import PATIENCE, A, Call, U, roomy, stalled, texts, until
from tests.support.inside import backend_of, erases_records, feed_of, is_commit


async def test_a_reply_runs_on_without_its_caller_and_in_a_copy_of_its_context(chats, cid):
    async def answer(turn):
        await caller_has_gone.wait()
        yield request.get()
        request.set("the reply's own")

    async def caller():
        request.set("the caller's")
        replies.append(await chats.start("ann", cid, answer))
        await anyio.sleep_forever()

    request, replies, caller_has_gone = contextvars.ContextVar("request"), [], anyio.Event()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(caller)
        await until(lambda: replies)
        tasks.cancel_scope.cancel()
    caller_has_gone.set()
    ending = await replies[0].wait()
    assert (ending.outcome, ending.error) == ("completed", None)
    assert ending.messages == await chats.get("ann", cid) == (A("the caller's"),)
    assert request.get(None) is None


async def test_a_refusal_is_raised_by_start_and_runs_nothing(pair):
    answer, chats = Answer(), pair.follower
    await chats.add("ann", pair.cid, key="used")
    with pytest.raises(ConversationUnavailable):
        await chats.start("eve", pair.cid, answer, key="k")
    with pytest.raises(AlreadyCommitted):
        await chats.start("ann", pair.cid, answer, key="used")
    with pytest.raises(MessageUnavailable):
        await chats.start("ann", pair.cid, answer, instead_of="unknown")
    async with anyio.create_task_group() as tasks:
        running = await stalled(tasks, pair.runner, pair.cid)
        with pytest.raises(ConversationBusy):
            await chats.start("ann", pair.cid, answer, if_busy="reject")
        assert await chats.follow("ann", pair.cid) is None  # a plain turn is not a reply
        running.resume()
    async with chats.turn("ann", pair.cid):
        with pytest.raises(RuntimeError, match="inside the conversation's turn"):
            await chats.start("ann", pair.cid, answer)
    assert answer.calls == 0


async def test_a_start_that_is_cancelled_at_any_moment_runs_all_or_nothing(store):
    async with roomy(store) as chats:
        for spins in range(300):  # later and later, until a start has got through
            cid, answer, reply = await chats.create("ann"), at_once("a"), None
            async with anyio.create_task_group() as tasks:
                call = Call(tasks, chats.start, "ann", cid, answer)
                for spin in range(spins):
                    await anyio.sleep(0.001 if spin > 20 else 0)  # uvloop sleeps no less
                call.scope.cancel()
            reply = call.result
            assert texts(await chats.get("ann", cid)) == ["q", "a"] * answer.calls
            assert answer.calls == (reply is not None)
            if answer.calls and spins > 25:
                break
        assert answer.calls


@pytest.mark.thorough
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_keyed_start_that_is_cancelled_as_it_enters_runs_when_it_is_retried(
    pair, monkeypatch
):
    """The cancellation comes at each step of the loop after each of the store's answers. The end
    of what was cancelled is then slow to reach the store, so that the retry finds its traces."""

    def cancel_after(steps, task):
        if steps:
            asyncio.get_running_loop().call_soon(cancel_after, steps - 1, task)
        else:
            task.cancel()

    async def watched(method, request):
        is_an_end = erases_records(request)
        if is_an_end and not answer.calls:
            await until(lambda: retrying.done())
        result = await method(request)
        if next(answered) == answers:
            cancel_after(steps, starting)
        return result

    backend = backend_of(pair.runner)
    for name in "exchange", "edit_records":
        monkeypatch.setattr(backend, name, partial(watched, getattr(backend, name)))
    cancelled = []
    for point in product([0, 1], range(8)):  # the claim, and the announcement
        answers, steps = point
        cid, answer, answered = await pair.runner.create("ann"), at_once("a"), count()
        retrying = asyncio.Future()
        starting = asyncio.create_task(pair.runner.start("ann", cid, answer, key="k"))
        await asyncio.wait([starting])
        cancelled.append(starting.cancelled())
        retrying = asyncio.create_task(pair.follower.start("ann", cid, answer, key="k"))
        ending = await (await retrying).wait()
        assert (ending.outcome, texts(ending.messages)) == ("completed", ["q", "a"]), point
        assert answer.calls == 1
    assert cancelled[0] and not cancelled[-1]  # so every point in between has been tried


@pytest.mark.parametrize("is_rated", [False, True])
async def test_half_an_answer_that_was_saved_and_then_stopped_is_marked(pair, is_rated):
    async def answer(turn):
        turn.add(U("q"))
        yield "half"
        await turn.save()
        saved.extend(turn.saved)
        await anyio.sleep_forever()

    chats, saved, rating = pair.follower, [], {"rating": 1} if is_rated else {}
    await pair.runner.start("ann", pair.cid, answer)
    reply = await chats.follow("ann", pair.cid)
    await until(lambda: saved)
    if is_rated:
        await chats.update_metadata("ann", pair.cid, rating, message_id=saved[-1].id)
    await chats.stop("ann", pair.cid)
    ending = await reply.wait()
    assert (ending.outcome, texts(ending.messages)) == ("stopped", ["q", "half"])
    assert [m.metadata.get("interrupted") for m in ending.messages] == [None, True]
    for worker in pair.runner, pair.follower:
        stored = await worker.get("ann", pair.cid)
        assert [m.metadata for m in stored] == [{}, {"interrupted": True, **rating}]


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_stopped_reply_whose_partial_commit_fails_ends_with_that_failure(
    chats, cid, monkeypatch
):
    async def refusing_commits(step):
        if is_commit(step):
            raise StoreError("the disk is full")
        return await exchange(step)

    async def answer(turn):
        try:
            yield "text"
            await anyio.sleep_forever()
        finally:
            await may_finish.wait()  # so that the reply is ended without it

    may_finish, backend = anyio.Event(), backend_of(chats)
    reply, exchange = await chats.start("ann", cid, answer), backend.exchange
    await anext(reply.events())
    monkeypatch.setattr(backend, "exchange", refusing_commits)
    await chats.stop("ann", cid)
    ending = await reply.wait()
    may_finish.set()
    assert (ending.outcome, type(ending.error)) == ("failed", StoreError)


async def test_a_start_that_is_cancelled_in_the_queue_frees_its_place(chats, cid):
    answer = Answer()
    async with anyio.create_task_group() as tasks:
        running = await stalled(tasks, chats, cid)
        call = Call(tasks, chats.start, "ann", cid, answer)
        await until(lambda: chats.stats().waiting == 1)
        call.scope.cancel()
        await until(lambda: chats.stats().waiting == 0)
        running.resume()
    assert (answer.calls, len(await chats.get("ann", cid))) == (0, 2)


@pytest.mark.parametrize("if_busy", ["wait", "reject", "stop"])
async def test_retries_at_once_or_later_all_get_the_one_reply(pair, clock, if_busy):
    answer = Answer()
    starts = [partial(c.start, key="k", if_busy=if_busy) for c in (pair.runner, pair.follower)]
    async with anyio.create_task_group() as tasks:
        calls = [Call(tasks, start, "ann", pair.cid, answer) for start in starts * 5]
        await until(lambda: all(call.done for call in calls))
    answer.resume()
    replies = [call.error or call.result for call in calls]
    await replies[0].wait()
    replies.append(await starts[1]("ann", pair.cid, answer))
    assert ({reply.id for reply in replies}, answer.calls) == ({replies[0].id}, 1)
    assert [await data_of(reply) for reply in replies] == [["one ", "two"]] * 11
    clock.advance(120)
    with pytest.raises(AlreadyCommitted):
        await starts[1]("ann", pair.cid, answer)


@pytest.mark.parametrize("question", [None, "saved"])
async def test_a_failed_reply_is_run_again_only_if_it_stored_nothing(pair, question):
    first = await pair.runner.start("ann", pair.cid, at_once(OSError(), question=question), key="k")
    assert (await first.wait()).outcome == "failed"
    again = await pair.follower.start("ann", pair.cid, at_once("a"), key="k", if_busy="reject")
    assert (again.id == first.id) == bool(question)
    await again.wait()
    assert (await pair.runner.start("ann", pair.cid, None, key="k")).id == again.id


async def test_what_is_yielded_is_plain_json_and_only_text_becomes_the_message(pair):
    class Own(pydantic.BaseModel):
        at: datetime
        hidden: str = pydantic.Field(exclude=True)

    own = Own(at=datetime(2020, 1, 1, tzinfo=UTC), hidden="SECRET")
    items = "a\ud83c", "", ("x", 1), ["text"], {"own": own}, None, "\udf0a\n"
    reply = await pair.runner.start("ann", pair.cid, at_once(*items))
    await reply.wait()
    expected = ["a\ud83c", ["x", 1], ["text"], {"own": {"at": "2020-01-01T00:00:00Z"}}, None]
    followed = await pair.follower.follow("ann", pair.cid, after=reply.id)
    (await data_of(followed))[1].clear()
    assert await data_of(followed) == [*expected, "\udf0a\n"]
    assert texts((await followed.wait()).messages) == ["q", "a🌊\n"]


@pytest.mark.parametrize(
    ("item", "cause"),
    [({"n": float("nan")}, "not JSON"), (object(), "not JSON"), (["x" * 2**25], "32 MiB")],
    ids=["nan", "object", "too large"],
)
async def test_a_bad_event_fails_the_turn_clearly(chats, cid, item, cause):
    reply = await chats.start("ann", cid, at_once("so far", item, "never"))
    ending = await reply.wait()
    assert (ending.outcome, type(ending.error)) == ("failed", InvalidMessage)
    assert cause in str(ending.error)
    assert (await data_of(reply), texts(ending.messages)) == (["so far"], ["q", "so far"])


async def test_an_answer_that_never_suspends_can_be_stopped(chats, cid):
    async def endless(turn):
        while True:
            yield "x"

    reply = await chats.start("ann", cid, endless, add_reply=False)
    await chats.stop("ann", cid)
    assert ((await reply.wait()).outcome, await chats.get("ann", cid)) == ("stopped", ())


@pytest.mark.thorough
async def test_nothing_of_a_reply_stays_in_the_worker_once_nobody_holds_it(pair):
    answer = Answer()
    await pair.runner.start("ann", pair.cid, answer)
    reply = await pair.follower.follow("ann", pair.cid)
    events = reply.events()
    await anext(events)
    with anyio.move_on_after(0.01):
        await anext(events)
    answer.resume()
    await reply.wait()
    feed = weakref.ref(feed_of(reply))
    del reply, events
    await until(lambda: gc.collect() is not None and feed() is None)


@pytest.mark.parametrize("in_time", [True, False])
async def test_a_shutdown_lets_readers_go_and_gives_the_reply_its_grace(store, in_time):
    async def answer(turn):
        yield "one "
        await (until(lambda: readers and readers[0].done) if in_time else anyio.sleep_forever())
        await chats.update_metadata("ann", cid, {"busy": (await chats.info("ann", cid)).busy})
        await turn.save()
        yield "two"

    readers = []
    async with roomy(store) as other, anyio.create_task_group() as tasks:
        async with roomy(store, shutdown_grace=None if in_time else 0) as chats:
            cid = await chats.create("ann")
            reply = await chats.start("ann", cid, answer)
            readers.append(Call(tasks, data_of, reply))
            elsewhere = Call(tasks, data_of, await other.follow("ann", cid))
            await anext(reply.events())
        assert type(await readers[0].outcome()) is SupervisorClosed
        assert await elsewhere.outcome() == ["one ", "two"][: 1 + in_time]
        for view in reply, await other.follow("ann", cid, after=reply.id):
            ending = await view.wait()
            assert ending.outcome == ("completed" if in_time else "shutdown")
            assert texts(ending.messages) == ["one ", "two"][: 1 + in_time]
        assert (await other.info("ann", cid)).metadata == ({"busy": True} if in_time else {})


async def test_a_shutdown_leaves_no_task_even_if_an_answer_will_not_clean_up():
    async def stubborn(turn):
        try:
            turn.add(U("q"))
            yield "text"
        finally:
            await anyio.sleep_forever()

    before = len(anyio.get_running_tasks())
    async with roomy() as chats:
        reply = await chats.start("ann", await chats.create("ann"), stubborn)
        await anext(reply.events())
    assert (await reply.wait()).outcome == "shutdown"
    assert len(anyio.get_running_tasks()) == before


def test_a_failure_shows_with_no_logging_set_up_and_without_its_text():
    script = """
import anyio
from actors import *
async def answer(turn):
    yield "SECRET"
    raise KeyError("SECRET")
async def main():
    async with Supervisor() as chats:
        await (await chats.start("SECRET", await chats.create("SECRET"), answer)).wait()
anyio.run(main)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert all(word in done.stderr for word in ("reply_failed", "KeyError", "<string>:6"))
    assert (done.returncode, done.stdout, "SECRET" in done.stderr) == (0, "", False)


async def test_an_answer_may_hold_scopes_across_its_yields_and_raise_anything(chats, cid):
    class Abort(BaseException):
        pass

    async def answer(turn):
        with anyio.fail_after(60):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(anyio.sleep, 0.001)
                yield "a"
        yield "b"
        raise Abort("SECRET")

    ending = await (await chats.start("ann", cid, answer)).wait()
    assert (ending.outcome, texts(ending.messages)) == ("failed", ["ab"])
    assert str(ending.error) == "the reply was ended by Abort"


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_stop_neither_cancels_the_answers_clean_up_nor_makes_readers_wait_for_it(
    chats, cid
):
    async def answer(turn):
        try:
            async for piece in turn.stream(model):
                yield piece
        finally:
            await may_finish.wait()
            cleaned.append(True)

    model, may_finish, cleaned = Model("text", then="stall"), anyio.Event(), []
    reply = await chats.start("ann", cid, answer)
    await until(lambda: model.waiting)
    await chats.stop("ann", cid)
    with anyio.fail_after(PATIENCE):
        assert (await reply.wait()).outcome == "stopped"
    may_finish.set()
    await until(lambda: cleaned)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_start_whose_task_is_cancelled_at_the_last_moment_runs_nothing(chats):
    for spins in range(12):
        cid, answer = await chats.create("ann"), at_once("a")
        starting = asyncio.create_task(chats.start("ann", cid, answer))
        for _ in range(spins):
            await asyncio.sleep(0)
        starting.cancel()
        await asyncio.wait([starting])
        await chats.get("ann", cid)
        assert answer.calls == (not starting.cancelled())
    assert answer.calls


async def test_a_failed_reply_does_not_answer_for_a_key_that_something_else_has_used(chats, cid):
    await (await chats.start("ann", cid, at_once(OSError(), question=None), key="k")).wait()
    await chats.add("ann", cid, key="k")
    with pytest.raises(AlreadyCommitted):
        await chats.start("ann", cid, None, key="k")
