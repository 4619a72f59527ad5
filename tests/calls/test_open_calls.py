import pytest

from actors import CallUnavailable, Decision, InvalidMessage, Message, ToolCall, TurnWindow
from tests.calls.support import FORMS, YES, calling, deferring, results_in, told
from tests.support import A, S, U, roomy


async def test_a_call_is_open_until_it_has_a_result_in_its_own_form(chats, cid, form):
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q"), *calling(form, ("a", "weather", {"city": "Köln"}), ("b", "time")))
        first, second = turn.open_calls
        assert (first.id, first.name, first.arguments) == ("a", "weather", {"city": "Köln"})
        assert not first.approved
        assert not turn.needs_answer

        turn.add_result(second, "no clock", error=True)
        assert turn.open_calls == (first,)
        turn.add_result(first, {"sky": "grau"})
        assert turn.open_calls == ()
        assert turn.needs_answer

    stored = await chats.get("ann", cid)
    assert [(m.role, m.format) for m in stored[-2:]] == [("tool", form)] * 2
    assert [(r.call_id, r.failed) for r in results_in(stored)] == [("b", True), ("a", False)]


async def test_a_call_gets_only_one_result(chats, cid):
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q"), *calling("anthropic", ("a", "f")))
        [call] = turn.open_calls
        with pytest.raises(InvalidMessage):
            turn.add_result(call, object())
        turn.add_result(call, "one")
        with pytest.raises(CallUnavailable):
            turn.add_result(call, "two")
        with pytest.raises(CallUnavailable):
            turn.defer(call, "approval")


async def test_a_call_stays_open_across_a_save_and_a_result_of_your_own_closes_it(chats, cid):
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q"), *calling("openai-chat", ("a", "f"), ("b", "f")))
        await turn.save()
        turn.add({"role": "tool", "tool_call_id": "a", "content": "mine"})
        assert [call.id for call in turn.open_calls] == ["b"]


async def test_a_call_that_an_earlier_turn_left_is_never_open_and_may_have_run(chats, cid, form):
    await chats.add("ann", cid, U("q"), *calling(form, ("a", "refund")))
    async with chats.turn("ann", cid) as turn:
        assert turn.open_calls == ()
        turn.replace([Message.of(m, metadata={"edited": True}) for m in turn.messages])
        assert turn.open_calls == ()
    [text] = await told(chats, cid, form)
    assert "may have run" in text


@pytest.mark.parametrize("target", FORMS)
@pytest.mark.parametrize(("form", "id"), [("gemini", None), *((form, "same") for form in FORMS)])
async def test_calls_with_one_id_or_none_each_get_their_own_result(chats, cid, form, id, target):
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q"), *calling(form, *[(id, "f", {"n": n}) for n in range(3)]))
        calls = turn.open_calls
        assert len({call.id for call in calls} - {None}) == 3
        turn.defer(calls[0], "output")
        turn.add_result(calls[2], "2")
        turn.add_result(calls[1], "1")
    [waits] = await chats.awaiting("ann", cid)
    assert (waits.id, waits.arguments) == (calls[0].id, {"n": 0})
    async with chats.turn("ann", cid, decisions={waits.id: Decision.output("0")}) as turn:
        prompt = turn.prompt(format=target)

    # As a provider pairs them: by id, and among equal ids by order.
    results, parts = results_in(prompt), [p for m in prompt for p in Message.of(m).parts]
    for call in (part for part in parts if isinstance(part, ToolCall)):
        result = next(result for result in results if result.call_id == call.id)
        results.remove(result)
        assert result.text == str(call.arguments["n"])
    assert results == []


async def test_an_id_that_the_window_has_seen_is_not_given_again(chats, cid):
    ids = []
    for _ in range(2):
        async with chats.turn("ann", cid) as turn:
            turn.add(U("q"), *calling("openai-chat", ("call_0", "f")))
            ids.append(turn.open_calls[0].id)
            turn.add_result(turn.open_calls[0], "done")
    assert ids[0] == "call_0" != ids[1]
    assert [r.call_id for r in results_in(await chats.get("ann", cid))] == ["call_0"] * 2


@pytest.mark.parametrize("forget", ["evict", "clear"])
async def test_an_old_approval_cannot_approve_a_new_call_that_reuses_its_id(forget):
    async with roomy(window=TurnWindow(1)) as chats:
        cid = await chats.create("ann")
        assert await deferring(chats, cid, "call_0") == ["call_0"]
        await (chats.clear("ann", cid) if forget == "clear" else chats.add("ann", cid, U("no")))
        [id] = await deferring(chats, cid, "call_0")
        with pytest.raises(CallUnavailable):
            async with chats.turn("ann", cid, decisions={"call_0": YES}):
                pass
        async with chats.turn("ann", cid, decisions={id: YES}) as turn:
            assert [call.id for call in turn.open_calls] == [id]


@pytest.mark.parametrize("form", ["openai-chat", "openai-responses"])
async def test_arguments_that_are_not_json_give_an_error_result(chats, cid, form):
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q"), *calling(form, ("a", "refund", "{'n': 1,")))
        assert turn.open_calls == ()
        assert turn.needs_answer
    [result] = results_in(await chats.get("ann", cid))
    assert result.failed
    assert "not valid JSON" in result.text


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([], False),
        ([S("rules")], False),
        ([U("q")], True),
        ([U("q"), S("rules")], True),
        ([U("q"), A("")], False),
        ([U("q"), A("searching", metadata={"finish_reason": "paused"})], True),
    ],
)
async def test_a_turn_needs_an_answer_after_a_question_or_a_paused_response(
    chats, cid, messages, expected
):
    async with chats.turn("ann", cid) as turn:
        turn.add(*messages)
        assert turn.needs_answer is expected


async def test_a_long_run_reads_each_step_only_a_few_times(chats, cid, monkeypatch):
    reads, parts = [], Message.parts.fget
    monkeypatch.setattr(Message, "parts", property(lambda m: reads.append(1) or parts(m)))
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q"))
        for step in range(100):
            turn.add(*calling("anthropic", (f"id{step}", "f")))
            turn.add_result(turn.open_calls[0], "done")
            assert turn.needs_answer
    assert len(reads) < 20 * 100
