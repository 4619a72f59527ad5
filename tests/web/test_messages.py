import anyio
import pytest

from actors import InvalidMessage, Message, TurnWindow
from actors.integrations.starlette import Visibility
from actors.stores import MemoryStore
from tests.calls.support import calling
from tests.support import PATIENCE, roomy
from tests.web.reads import Reads
from tests.web.support import client_of, echo, everything_of, frames, mounted


async def answer_id(web):
    return (await web.read("/chat/trip"))[-1]["id"]


async def test_a_rating_shows_after_a_reload_and_leaves_the_servers_metadata_alone(web, chats):
    id = await chats.get_or_create("ann", "trip")
    answer = Message.assistant("Hello", metadata={"cost": 3, "client": {"seen": True}})
    await chats.add("ann", id, Message.user("Hi"), answer)
    url = f"/chat/trip/messages/{await answer_id(web)}/rating"
    await web.put(url, json={"rating": -1, "comment": "Wrong"})
    shown = (await web.read("/chat/trip"))[1]["metadata"]
    assert shown == {"seen": True, "rating": -1, "comment": "Wrong"}
    await web.put(url, json={"rating": None})
    assert (await chats.peek("ann", id))[1].metadata == answer.metadata


@pytest.mark.parametrize(
    "body", [{}, {"rating": True}, {"rating": 5}, {"rating": 1, "usage": {}}, {"comment": "Hm"}]
)
async def test_a_bad_rating_is_a_400_and_stores_nothing(web, chats, body):
    await web.ask("Hi")
    before = await everything_of(chats)
    response = await web.put(f"/chat/trip/messages/{await answer_id(web)}/rating", json=body)
    assert (response.status_code, await everything_of(chats)) == (400, before)


async def test_a_system_message_cannot_be_rated_redacted_or_switched_to(web, chats):
    id = await chats.get_or_create("ann", "trip")
    rules, _ = await chats.add("ann", id, Message.system("Rules"), Message.user("Hi"))
    url = f"/chat/trip/messages/{rules.id}"
    assert (await web.put(f"{url}/rating", json={"rating": 1})).status_code == 404
    assert (await web.post(f"{url}/redact")).status_code == 404
    assert (await web.post(f"{url}/switch")).status_code == 404


async def test_an_export_has_the_title_and_every_branch(web):
    await web.ask("To Rome")
    await web.edit("To Oslo")
    await web.patch("/chat/trip", json={"title": 'Ö "x"\r\nset-cookie: a/b'})
    response = await web.get("/chat/trip/export")
    assert len(response.json()["messages"]) == 4
    assert response.json()["title"] == 'Ö "x"\r\nset-cookie: a/b'
    assert response.headers["content-disposition"] == (
        "attachment; filename*=UTF-8''%C3%96%20%22x%22__set-cookie%3A%20a_b.json"
    )


@pytest.mark.parametrize(
    ("method", "url", "status", "is_stopped"),
    [
        ("POST", "/stop", 200, True),
        ("POST", "/messages/q1/redact", 204, True),
        ("DELETE", "/messages", 204, True),
        ("POST", "/messages/unknown/redact", 404, False),
        ("POST", "/messages/q1/switch", 409, False),
    ],
)
async def test_stop_redact_clear_and_switch_do_not_wait_for_a_running_reply(
    chats, method, url, status, is_stopped
):
    began = anyio.Event()

    async def stall(turn):
        yield "Half"
        began.set()
        await anyio.sleep_forever()

    async with client_of(mounted(chats, stall)) as web, anyio.create_task_group() as tasks:
        tasks.start_soon(web.ask, "Hi")
        await began.wait()
        with anyio.fail_after(PATIENCE):
            assert (await web.request(method, f"/chat/trip{url}")).status_code == status
        assert (await web.post("/chat/trip/stop")).json() is not is_stopped
        assert (await web.read("/chat/trip/info"))["failure"] is None


async def test_the_cause_of_a_failure_outlasts_its_reply_until_the_next_attempt(chats, clock):
    errors = [InvalidMessage("the model is out of credit"), KeyError("PRIVATE")]

    async def answer(turn):
        if errors:
            raise errors.pop(0)
        yield "At last"

    async def failure():
        return (await web.read("/chat/trip/info"))["failure"]

    async with client_of(mounted(chats, answer)) as web:
        await web.ask("Hi")
        clock.advance(600)
        assert (await web.get("/chat/trip/stream")).status_code == 204
        assert (await web.texts(), await web.title()) == (["Hi"], "Hi")
        assert (await failure())["detail"] == "the model is out of credit"
        await web.ask("Hi", trigger="regenerate-message")
        assert await failure() == {"error": "ReplyFailed", "detail": "The reply failed"}
        await web.ask("Hi", trigger="regenerate-message")
        assert await failure() is None


async def test_a_reply_that_times_out_is_noted_as_a_failure(chats, clock):
    async def answer(turn):
        clock.advance(11)
        await anyio.sleep_forever()

    async with client_of(mounted(chats, answer, timeout=10)) as web:
        await web.ask("Hi")
        with anyio.fail_after(PATIENCE):
            while not (failure := (await web.read("/chat/trip/info"))["failure"]):
                await anyio.sleep(0.01)
    assert failure["reason"] == "timeout"


async def test_an_ag_ui_run_is_the_same_chat_with_a_title(web):
    asked = {"id": "q1", "role": "user", "content": "Hi"}
    run = {"threadId": "trip", "runId": "r", "messages": [asked]}
    assert frames(await web.post("/ag-ui", json=run))[-1]["type"] == "RUN_FINISHED"
    assert (await web.texts(), await web.title()) == (["Hi", "You said Hi"], "Hi")


async def test_usage_shows_only_if_the_application_asks(web, chats):
    id = await chats.get_or_create("ann", "trip")
    usage = {"input_tokens": 5, "output_tokens": 2, "cached_tokens": 0}
    await chats.add("ann", id, Message.assistant("Hello", metadata={"usage": usage}))
    assert "usage" not in await web.read("/chat/trip/info")
    async with client_of(mounted(chats, show=Visibility(usage=True))) as showing:
        assert (await showing.read("/chat/trip/info"))["usage"] == usage


async def test_the_context_gives_the_window_and_this_branchs_summary_only_if_turned_on():
    async def summarize(due):
        return "SUMMARY"

    async with (
        roomy(window=TurnWindow(1), summarizer=summarize, keep_transcript=True) as chats,
        client_of(mounted(chats, echo, show_context=True)) as web,
        client_of(mounted(chats)) as usual,
    ):
        for number in 1, 2, 3:
            await web.ask("Hi", f"q{number}")
        with anyio.fail_after(PATIENCE):
            # The first summary may cover only q1.
            while (context := await web.read("/chat/trip/context"))["first_remembered"] != "q3":
                await anyio.sleep(0.01)
        ids = [message["id"] for message in await web.read("/chat/trip")]
        assert context["summary"] == "SUMMARY"
        assert context["first_remembered"] == ids[-2] == "q3"
        assert (await usual.get("/chat/trip/context")).status_code == 404

        await web.edit("Again")
        fresh = {"first_remembered": "q1", "summary": None}
        assert await web.read("/chat/trip/context") == fresh


async def test_the_context_of_a_long_chat_reads_few_of_its_messages():
    store = MemoryStore()
    reads = Reads(store)
    async with (
        roomy(store, window=TurnWindow(1), keep_transcript=True) as chats,
        client_of(mounted(chats, show_context=True)) as web,
    ):
        id = await chats.get_or_create("ann", "trip")
        said = await chats.add("ann", id, *[Message.user("Hi"), Message.assistant("Hello")] * 500)
        reads.forget()
        assert (await web.read("/chat/trip/context"))["first_remembered"] == said[-2].id
        assert reads.rows < 50


async def test_an_answer_that_is_redacted_while_its_call_waits_shows_as_redacted(chats):
    async def answer(turn):
        turn.add(*calling("anthropic", ("c", "refund")))
        turn.defer(turn.open_calls[0], "approval")

    async with client_of(mounted(chats, answer)) as web:
        await web.ask("Refund me")
        await web.post(f"/chat/trip/messages/{await answer_id(web)}/redact")
        removed = (await web.read("/chat/trip"))[-1]
    assert removed["metadata"] == {"redacted": True}
    assert [part["type"] for part in removed["parts"]] == ["step-start", "text"]
