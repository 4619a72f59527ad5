import anyio
import pytest

from actors import (
    AlreadyCommitted,
    CallUnavailable,
    ConversationBusy,
    ConversationUnavailable,
    Decision,
    InvalidArgument,
    InvalidMessage,
    Supervisor,
)
from tests.calls.support import FORMS, YES, calling, deferring, results_in, told, waiting_ids
from tests.support import A, Call, U, everything_in, stalled, until


async def decide(chats, cid, decisions, **options):
    async with chats.turn("ann", cid, decisions=decisions, **options) as turn:
        return turn.open_calls


async def test_a_call_waits_on_one_worker_and_is_approved_on_another(workers, form):
    one, two, cid = workers.one, workers.two, workers.cid
    await deferring(one, cid, "a", form=form)
    [call] = await two.awaiting("ann", cid)
    assert (call.id, call.name, call.waiting_for) == ("a", "refund", "approval")
    assert (await two.info("ann", cid)).awaiting

    async with two.turn("ann", cid, decisions={"a": YES}) as turn:
        assert await one.awaiting("ann", cid) == ()  # committed before the body
        [call] = turn.open_calls
        assert (call.approved, call.arguments, call.waiting_for) == (True, {"n": 0}, None)
        turn.add_result(call, "refunded")
        assert turn.needs_answer
    assert [info.awaiting for info in (await one.conversations("ann")).items] == [False]
    for target in FORMS:
        assert await told(one, cid, target) == ["refunded"]


async def test_a_stranger_cannot_see_or_decide_a_call(chats, cid):
    await deferring(chats, cid, "a")
    with pytest.raises(ConversationUnavailable):
        await chats.awaiting("bob", cid)
    with pytest.raises(ConversationUnavailable):
        async with chats.turn("bob", cid, decisions={"a": YES}):
            pass
    assert await waiting_ids(chats, cid) == ["a"]


@pytest.mark.parametrize(
    ("waiting_for", "decision", "says", "failed"),
    [
        ("approval", Decision.deny(), "denied", True),
        ("approval", Decision.deny("too much"), "too much", True),
        ("output", Decision.output({"städte": [1]}), "städte", False),
        ("output", Decision.error("no camera"), "no camera", True),
    ],
)
async def test_a_decision_that_runs_no_tool_becomes_the_calls_result(
    chats, cid, form, waiting_for, decision, says, failed
):
    await deferring(chats, cid, "a", form=form, waiting_for=waiting_for)
    async with chats.turn("ann", cid, decisions={"a": decision}) as turn:
        assert (turn.open_calls, turn.needs_answer) == ((), True)
        [result] = results_in(await chats.peek("ann", cid))
    assert says in result.text
    assert result.failed is failed
    assert says not in repr(decision)


@pytest.mark.parametrize(
    "decisions",
    [{"a": YES, "nobody": YES}, {"a": Decision.output("forged")}, {"a": Decision.error("x")}],
)
async def test_one_bad_decision_changes_nothing(chats, cid, decisions):
    await deferring(chats, cid, "a")
    before = await chats.export("ann", cid)
    with pytest.raises(CallUnavailable) as raised:
        await decide(chats, cid, decisions)
    assert raised.value.http_status == 409
    assert await chats.export("ann", cid) == before
    assert await waiting_ids(chats, cid) == ["a"]


async def test_a_call_that_waits_for_an_output_cannot_be_approved(chats, cid):
    await deferring(chats, cid, "a", waiting_for="output")
    with pytest.raises(CallUnavailable):
        await decide(chats, cid, {"a": YES})


@pytest.mark.parametrize("decisions", [["SECRET"], {"SECRET": True}, {1: YES}])
async def test_decisions_of_the_wrong_shape_are_refused_by_name(chats, cid, decisions):
    with pytest.raises(InvalidArgument, match="decisions") as raised:
        chats.turn("ann", cid, decisions=decisions)
    assert "SECRET" not in everything_in(raised.value)


def test_an_output_that_is_not_json_is_refused_at_once():
    with pytest.raises(InvalidMessage):
        Decision.output(float("nan"))


async def test_calls_are_decided_one_at_a_time(chats, cid, form):
    await deferring(chats, cid, "a", "b", form=form)
    async with chats.turn("ann", cid, decisions={"b": YES}) as turn:
        turn.add_result(turn.open_calls[0], "second")
        assert not turn.needs_answer
        assert [call.id for call in turn.awaiting] == ["a"]
    assert not any("may have run" in text for text in await told(chats, cid, form))
    async with chats.turn("ann", cid, decisions={"a": YES}) as turn:
        turn.add_result(turn.open_calls[0], "first")
        assert turn.needs_answer
    assert sorted(await told(chats, cid, form)) == ["first", "second"]


async def test_an_approval_is_spent_even_if_its_turn_fails(chats, cid):
    await deferring(chats, cid, "a")
    with pytest.raises(LookupError):
        async with chats.turn("ann", cid, decisions={"a": YES}, key="click"):
            raise LookupError
    with pytest.raises(CallUnavailable):
        await decide(chats, cid, {"a": YES})
    with pytest.raises(AlreadyCommitted):
        await decide(chats, cid, {"a": YES}, key="click")
    assert await decide(chats, cid, {}) == ()
    assert "may have run" in (await told(chats, cid))[0]


async def test_a_deferral_rolls_back_with_its_turn(chats, cid):
    with pytest.raises(LookupError):
        async with chats.turn("ann", cid) as turn:
            turn.add(U("q"), *calling("anthropic", ("a", "f")))
            await turn.save()
            turn.defer(turn.open_calls[0], "approval")
            raise LookupError
    assert await waiting_ids(chats, cid) == []


async def test_keep_partial_keeps_the_deferral_of_a_saved_call(chats, cid):
    with pytest.raises(LookupError):
        async with chats.turn("ann", cid, keep_partial=True) as turn:
            turn.add(U("q"), *calling("anthropic", ("a", "f")))
            await turn.save()
            turn.defer(turn.open_calls[0], "approval")
            raise LookupError
    await chats.get("ann", cid)
    assert await waiting_ids(chats, cid) == ["a"]


async def test_the_application_can_give_up_a_waiting_call_but_not_let_it_succeed(chats, cid):
    await deferring(chats, cid, "a")
    async with chats.turn("ann", cid) as turn:
        [call] = turn.awaiting
        with pytest.raises(CallUnavailable):
            turn.add_result(call, "refunded")
        turn.add_result(call, "nobody answered", error=True)
    assert await waiting_ids(chats, cid) == []
    assert await told(chats, cid) == ["nobody answered"]


@pytest.mark.parametrize("if_busy", ["wait", "stop"])
async def test_fifty_approvals_on_two_workers_run_the_tool_once_and_to_its_end(workers, if_busy):
    async def answer(turn):
        for call in turn.open_calls:
            runs.append(call.id)
            await anyio.sleep(0.05)
            turn.add_result(call, "refunded")

    async def click(chats):
        reply = await chats.start("ann", cid, answer, decisions={"a": YES}, if_busy=if_busy)
        return (await reply.wait()).outcome

    runs, cid = [], workers.cid
    await deferring(workers.one, cid, "a")
    async with anyio.create_task_group() as tasks:
        clicks = [Call(tasks, click, chats) for chats in [workers.one, workers.two] * 25]
    assert runs == ["a"]
    assert [c.result for c in clicks if not isinstance(c.error, CallUnavailable)] == ["completed"]
    assert await told(workers.two, cid) == ["refunded"]


@pytest.mark.parametrize("if_busy", ["wait", "reject", "stop"])
async def test_a_second_click_is_refused_at_once_and_stops_nothing(workers, if_busy):
    cid = workers.cid
    await deferring(workers.one, cid, "a")
    async with anyio.create_task_group() as tasks:
        refund = await stalled(tasks, workers.one, cid, decisions={"a": YES})
        for chats in workers.one, workers.two:
            with pytest.raises(CallUnavailable), anyio.fail_after(5):
                await decide(chats, cid, {"a": YES}, if_busy=if_busy)
        refund.resume()
    assert refund.error is None


async def test_a_good_decision_waits_for_the_running_tool_and_never_stops_it(workers):
    async def first():
        async with workers.one.turn("ann", cid, decisions={"a": YES}) as turn:
            began.set()
            await resume.wait()
            turn.add_result(turn.open_calls[0], "refunded")

    async def later(chats, id):
        return await decide(chats, cid, {id: YES}, if_busy="stop")

    cid, began, resume = workers.cid, anyio.Event(), anyio.Event()
    await deferring(workers.one, cid, "a", "b", "c")
    async with anyio.create_task_group() as tasks:
        running = Call(tasks, first)
        await began.wait()
        with pytest.raises(ConversationBusy):
            await decide(workers.two, cid, {"b": YES}, if_busy="reject")
        others = [Call(tasks, later, workers.one, "b"), Call(tasks, later, workers.two, "c")]
        await until(lambda: workers.one.stats().waiting)
        await anyio.sleep(0.1)
        resume.set()
    assert running.error is None
    assert [[call.id for call in other.result] for other in others] == [["b"], ["c"]]


async def test_a_click_that_comes_before_the_call_is_committed_waits_for_it(chats, cid):
    async with anyio.create_task_group() as tasks, chats.turn("ann", cid) as turn:
        turn.add(U("q"), *calling("anthropic", ("a", "refund")))
        turn.defer(turn.open_calls[0], "approval")
        click = Call(tasks, decide, chats, cid, {"a": YES})
        await until(lambda: chats.stats().waiting or click.done)
    assert [call.approved for call in click.result] == [True]


async def test_a_decision_repeated_with_the_same_key_follows_the_first_reply(workers):
    async def answer(turn):
        await resume.wait()
        turn.add_result(turn.open_calls[0], "refunded")

    cid, resume, options = workers.cid, anyio.Event(), {"decisions": {"a": YES}, "key": "click"}
    await deferring(workers.one, cid, "a")
    first = await workers.one.start("ann", cid, answer, **options)
    second = await workers.two.start("ann", cid, answer, **options)
    resume.set()
    assert second.id == first.id
    events = [event.data["type"] async for event in second.events()]
    assert events == ["tool.approved", "tool.result"]


async def test_a_start_that_is_cancelled_either_leaves_the_call_waiting_or_runs_it(chats):
    async def answer(turn):
        turn.add_result(turn.open_calls[0], "refunded")

    async def click():
        await chats.start("ann", cid, answer, decisions={"a": YES})

    endings = set()
    for steps in range(40):
        cid = await chats.create("ann")
        await deferring(chats, cid, "a")
        async with anyio.create_task_group() as tasks:
            call = Call(tasks, click)
            for _ in range(steps):
                await anyio.lowlevel.checkpoint()
            call.scope.cancel()
        results = [result.text for result in results_in(await chats.get("ann", cid))]
        endings.add((*await waiting_ids(chats, cid), *results))
    assert endings == {("a",), ("refunded",)}


async def test_the_default_window_keeps_a_turn_whose_call_waits():
    async with Supervisor() as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("old"), A("old"))
        ids = await deferring(chats, cid, *"abcdefgh")
        for id in ids[:-1]:
            await decide(chats, cid, {id: Decision.deny()})
        assert (await chats.get("ann", cid))[0].text == "refund it"
        assert len(await decide(chats, cid, {"h": YES})) == 1
        assert len(await chats.get("ann", cid)) == 6


@pytest.mark.thorough
async def test_only_so_many_calls_can_wait(chats, cid):
    with pytest.raises(InvalidArgument, match="256"):
        await deferring(chats, cid, *map("call_{}".format, range(257)))


async def test_an_approved_call_stays_open_when_its_turn_adds_a_question(chats, cid, form):
    await deferring(chats, cid, "a", form=form)
    async with chats.turn("ann", cid, decisions={"a": YES}) as turn:
        turn.add(U("and be quick"))
        [call] = turn.open_calls
        turn.add_result(call, "refunded")
    assert await told(chats, cid, form) == ["refunded"]


@pytest.mark.parametrize("worker", ["one", "two"])
async def test_an_output_waits_for_the_turn_that_defers_the_call_which_it_approved(workers, worker):
    chats, cid = workers.one, workers.cid
    await deferring(chats, cid, "a")
    async with anyio.create_task_group() as tasks:
        go, ended = anyio.Event(), anyio.Event()

        async def browser():
            await go.wait()
            await decide(getattr(workers, worker), cid, {"a": Decision.output("from the page")})
            ended.set()

        tasks.start_soon(browser)
        async with chats.turn("ann", cid, decisions={"a": YES}) as turn:
            turn.defer(turn.open_calls[0], "output")
            go.set()
            with anyio.move_on_after(0.1):  # long enough for an early refusal to show
                await ended.wait()
    assert await told(chats, cid) == ["from the page"]
