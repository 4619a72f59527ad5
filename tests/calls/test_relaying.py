"""The turn's side of `relay`, with streams of dicts. tests/relay has the providers' SDKs."""

import json

import anyio
import pytest

from actors import Decision, ModelStreamError, Reasoning, TurnAborted
from tests.calls.support import calling, deferring, results_in, streaming
from tests.support import A, Call, U, texts, until


async def shown(reply):
    """Text as it is, and the type of any other event."""
    return [e.data if isinstance(e.data, str) else e.data["type"] async for e in reply.events()]


async def test_a_coroutine_answer_publishes_each_step(chats, cid):
    async def answer(turn):
        turn.add(U("q"))
        await turn.relay(streaming("Let ", "me", calls=[("a", "look", {"n": 1}), ("b", "refund")]))
        look, refund = turn.open_calls
        turn.add_result(look, {"found": 1})
        await turn.publish({"type": "progress"})
        turn.defer(refund, "approval")

    reply = await chats.start("ann", cid, answer)
    events = [event.data async for event in reply.events()]
    look, refund = {"id": "a", "name": "look"}, {"id": "b", "name": "refund", "arguments": {}}
    [result] = results_in(await chats.get("ann", cid))
    assert events == [
        {"type": "model.start"},
        "Let ",
        "me",
        {"type": "tool.call", **look, "arguments": {"n": 1}, "hosted": False},
        {"type": "tool.call", **refund, "hosted": False},
        {"type": "model.end", "finish_reason": "tool_calls"},
        {"type": "tool.result", **look, "output": result.text, "outcome": "succeeded"},
        {"type": "progress"},
        {"type": "tool.waiting", **refund, "waiting_for": "approval"},
    ]
    assert json.loads(result.text) == {"found": 1}


async def test_what_is_yielded_and_what_is_relayed_keep_their_order_and_are_stored_once(chats, cid):
    async def answer(turn):
        turn.add(U("q"))
        yield "OK"
        await turn.relay(streaming("OK"))
        yield "Bye"

    reply = await chats.start("ann", cid, answer)
    assert await shown(reply) == ["OK", "model.start", "OK", "model.end", "Bye"]
    assert texts(await chats.get("ann", cid)) == ["q", "OK", "OK", "Bye"]


async def test_a_call_has_one_id_in_its_event_and_in_the_turn(chats, cid):
    async def answer(turn):
        await turn.relay(streaming(calls=[("same", "f"), ("same", "f")]))
        ids.extend(call.id for call in turn.open_calls)

    ids, reply = [], await chats.start("ann", cid, answer)
    events = [event.data async for event in reply.events()]
    assert [event["id"] for event in events if event["type"] == "tool.call"] == ids
    assert len(set(ids)) == 2


async def test_a_denial_is_the_first_event_of_the_reply_that_brings_it(chats, cid):
    async def answer(turn):
        await turn.relay(streaming("Fine."))

    await deferring(chats, cid, "a")
    reply = await chats.start("ann", cid, answer, decisions={"a": Decision.deny()})
    first, *_ = [event.data async for event in reply.events()]
    assert (first["type"], first["id"], first["outcome"]) == ("tool.result", "a", "denied")
    assert len(reply.message_ids) == 2


async def test_a_slow_reader_gets_every_event_in_order(chats, cid):
    async def send(event):
        await anyio.sleep(0.001 * (len(sent) % 3))
        sent.append(event if isinstance(event, str) else event["type"])

    async def answer():
        turn.add(U("q"), *calling("anthropic", ("a", "f"), ("b", "f")))
        turn.add_result(turn.open_calls[0], "done")
        yield "between"
        turn.add_result(turn.open_calls[0], "done")
        await turn.save()
        assert len(sent) == 3
        await turn.publish(Reasoning("hm"))
        await turn.relay(streaming("x", calls=[("c", "f")]))
        turn.defer(turn.open_calls[0], "output")

    sent = []
    async with chats.turn("ann", cid) as turn:
        await turn.forward(answer(), send)
    steps = ["model.start", "x", "tool.call", "model.end", "tool.waiting"]
    assert sent == ["tool.result", "between", "tool.result", "model.reasoning", *steps]


async def test_a_stop_keeps_the_text_so_far_and_closes_the_stream(chats, cid):
    async def hang():
        try:
            await anyio.sleep_forever()
        finally:
            closed.append(True)

    async def answer(turn):
        turn.add(U("q"))
        await turn.relay(streaming("Hel", "lo", finish=None, then=hang))

    closed, reply = [], await chats.start("ann", cid, answer)
    async for event in reply.events():
        if event.data == "lo":
            await chats.stop("ann", cid)
    _, answer = await chats.get("ann", cid)
    assert (answer.text, answer.metadata["interrupted"]) == ("Hello", True)
    await until(lambda: closed)


async def test_a_stop_interrupts_a_relay_that_is_still_waiting_for_its_response(chats, cid):
    async def body():
        async with chats.turn("ann", cid) as turn:
            entered.set()
            await turn.relay(anyio.sleep_forever())

    entered = anyio.Event()
    async with anyio.create_task_group() as tasks:
        call = Call(tasks, body)
        await entered.wait()
        await chats.stop("ann", cid)
    assert isinstance(call.error, TurnAborted)


async def test_a_stream_that_is_cut_fails_the_reply_and_keeps_what_was_shown(chats, cid):
    async def answer(turn):
        turn.add(U("q"))
        await turn.relay(streaming("Hel", finish=None))

    ending = await (await chats.start("ann", cid, answer)).wait()
    assert isinstance(ending.error, ModelStreamError)
    assert texts(ending.messages) == ["q", "Hel"]


async def test_a_retry_after_a_cut_starts_clean_and_tells_the_readers(chats, cid):
    async def answer(turn):
        turn.add(U("q"))
        with pytest.raises(ModelStreamError):
            await turn.relay(streaming("Hel", finish=None))
        assert texts(turn.messages) == ["q"]
        await turn.relay(streaming("Hi"))

    reply = await chats.start("ann", cid, answer)
    first, second = ["model.start", "Hel"], ["model.start", "Hi", "model.end"]
    assert await shown(reply) == [*first, "model.discard", *second]
    assert texts(await chats.get("ann", cid)) == ["q", "Hi"]


async def test_a_save_in_mid_relay_does_not_split_the_message(chats, cid):
    async with chats.turn("ann", cid) as turn:

        async def stream():
            async for chunk in streaming("a", "b"):
                yield chunk
                await turn.save()

        turn.add(U("q"))
        assert texts(await turn.relay(stream())) == ["ab"]
    assert texts(await chats.get("ann", cid)) == ["q", "ab"]


async def test_a_second_relay_at_once_is_refused_and_the_first_goes_on(chats, cid):
    async def another():
        with pytest.raises(RuntimeError, match="one stream at a time"):
            await turn.relay(streaming("no"))

    async with chats.turn("ann", cid) as turn:
        assert texts(await turn.relay(streaming("yes", then=another))) == ["yes"]


async def test_usage_is_summed_over_branches_travels_and_is_cleared(workers):
    async def answer(usage, **options):
        async with chats.turn("ann", cid, **options) as turn:
            await turn.relay(streaming("a", usage=usage))
        return turn.saved[-1]

    async def usage(id):
        return tuple((await workers.two.info("ann", id)).usage.values())

    chats, cid = workers.one, workers.cid
    await chats.add("ann", cid, U("q"), A("mine", metadata={"usage": "not a count"}))
    first = await answer((10, 1))
    await answer((20, 2), instead_of=first.id)
    [info] = (await chats.conversations("ann")).items
    assert info.usage == {"input_tokens": 30, "output_tokens": 3, "cached_tokens": 0}
    async with chats.turn("ann", cid) as turn:
        turn.pop()  # what was paid for still counts
    assert await usage(await chats.restore("ann", await chats.export("ann", cid))) == (30, 3, 0)
    await chats.clear("ann", cid)
    assert await usage(cid) == (0, 0, 0)


async def test_an_answer_that_is_taken_back_and_added_again_is_counted_once(chats, cid):
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q"))
        await turn.relay(streaming("a", usage=(10, 2)))
    async with chats.turn("ann", cid) as turn:
        turn.add(*turn.rewind())
    assert (await chats.info("ann", cid)).usage["input_tokens"] == 10
