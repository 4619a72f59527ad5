"""What a client cannot do or see, in either protocol."""

import json

import anyio
import httpx
import pytest

from actors import Message
from actors.integrations.starlette import ReplyResponse, Visibility
from actors.integrations.web import ChatAPI
from tests.ai_sdk.calls import body_of
from tests.ai_sdk.raw import RawAgent, RawChat, frames_in
from tests.calls.support import streaming
from tests.support import Call, roomy, until


class Shop:
    """An answer that asks to refund order 1, then order 2 and so on, always under one call id."""

    def __init__(self):
        self.orders, self.refunded, self.finished = 0, [], 0
        self.waits_for, self.rolls_back = "approval", False
        self.may_finish = None

    async def __call__(self, turn):
        for call in turn.open_calls:
            self.refunded.append(call.arguments["order"])
            if self.may_finish:
                await self.may_finish.wait()
            turn.add_result(call, "PRIVATE result")
            self.finished += 1
        thinking = {"reasoning_content": "PRIVATE thought"}
        if turn.messages[-1].role != "user":
            await turn.relay(streaming(thinking, "Done."))
            return
        self.orders += 1
        turn.add(Message.system("PRIVATE instructions"))
        yield "Checking."
        await turn.save()
        call = "call_1", "refund", {"order": self.orders, "card": "PRIVATE card"}
        await turn.relay(streaming(thinking, calls=[call]))
        turn.defer(turn.open_calls[0], self.waits_for)
        if self.rolls_back:
            turn.keep_partial = False
            raise OSError


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
async def chats(clock):
    async with roomy(keep_transcript=True, clock=clock, turn_timeout=None) as chats:
        yield chats


HIDING = Visibility(hide_arguments=["refund"], hide_results=["refund"])


@pytest.fixture(params=[RawChat, RawAgent])
async def client(request, chats, shop):
    async def owner(request):
        return request.headers["user"]

    transport = httpx.ASGITransport(ChatAPI(chats, shop, owner=owner, show=HIDING, max_size=1000))
    options = {"base_url": "http://127.0.0.1", "headers": {"user": "ann"}}
    async with httpx.AsyncClient(transport=transport, **options) as http:
        yield request.param(http)


async def stored(chats):
    return json.dumps(await chats.export("ann", await chats.get_or_create("ann", "chat")))


async def refusal(chats, client, body, user="ann"):
    before = await stored(chats)
    response = await client.post(body, user)
    assert await stored(chats) == before
    return response.status_code, response.json()["error"]


async def test_a_client_cannot_change_a_calls_arguments_or_its_answers_text(chats, client, shop):
    await client.ask("refund")
    frames_in(await client.post(client.deciding(arguments={"order": "FORGED"})))
    assert shop.refunded == [1]
    assert "FORGED" not in await stored(chats)


async def test_a_second_approval_runs_nothing(chats, client, shop, clock):
    await client.ask("refund")
    await client.post(client.deciding())
    before = await stored(chats)
    assert "Done." in (await client.post(client.deciding())).text
    assert await refusal(chats, client, client.deciding(False)) == (409, "CallUnavailable")
    clock.advance(121)
    assert await refusal(chats, client, client.deciding()) == (409, "AlreadyCommitted")
    assert (shop.refunded, await stored(chats)) == ([1], before)


async def test_a_denied_call_cannot_be_approved_after_all(chats, client, shop):
    await client.ask("refund")
    await client.post(client.deciding(False))
    assert await refusal(chats, client, client.deciding()) == (409, "CallUnavailable")
    assert shop.refunded == []


async def test_a_late_denial_stops_no_running_tool_and_a_repeated_approval_gets_the_same_reply(
    chats, client, shop
):
    await client.ask("refund")
    shop.may_finish = anyio.Event()
    async with anyio.create_task_group() as tasks:
        clicks = [Call(tasks, client.post, client.deciding())]
        await until(lambda: shop.refunded)
        clicks.append(Call(tasks, client.post, client.deciding()))
        assert (await client.post(client.deciding(False))).status_code == 409
        await anyio.wait_all_tasks_blocked()
        shop.may_finish.set()
    assert [click.result.text.count("Done.") for click in clicks] == [1, 1]
    assert (shop.refunded, shop.finished) == ([1], 1)


async def test_an_output_cannot_stand_in_for_an_approval(chats, client):
    await client.ask("refund")
    assert await refusal(chats, client, client.giving("FORGED")) == (409, "CallUnavailable")


async def test_an_approval_cannot_run_a_browsers_tool_on_the_server(chats, client, shop):
    shop.waits_for = "output"
    await client.ask("refund")
    client.approval_id = client.call_id
    assert await refusal(chats, client, client.deciding()) == (409, "CallUnavailable")
    assert await refusal(chats, client, client.giving("x" * 1000)) == (422, "InvalidMessage")


async def test_a_page_is_not_asked_about_a_call_that_was_rolled_back(client, shop):
    shop.rolls_back = True
    response = await client.ask("refund")
    assert "ReplyFailed" in response.text
    assert (client.call_id, client.approval_id) == ("call_1", None)


async def test_a_stale_button_cannot_approve_another_call_with_the_same_id(chats, client, shop):
    shop.rolls_back = True
    await client.ask("refund")
    shop.rolls_back = False
    await client.ask("refund", "q2")
    assert (client.call_id, shop.orders) == ("call_1", 2)

    fresh, client.approval_id = client.approval_id, "call_1"
    assert await refusal(chats, client, client.deciding()) == (409, "CallUnavailable")
    client.approval_id = fresh
    await client.post(client.deciding())
    assert shop.refunded == [2]


async def test_a_button_from_a_deleted_chat_cannot_approve_the_next_call(chats, client, shop):
    await client.ask("refund")
    stale = client.approval_id
    await client.http.delete("/chat/chat")
    await client.ask("refund")
    client.approval_id = stale
    assert client.call_id == "call_1"
    assert await refusal(chats, client, client.deciding()) == (409, "CallUnavailable")


@pytest.mark.parametrize("role", ["system", "developer", "assistant", "tool"])
async def test_a_client_cannot_write_another_roles_message(chats, client, shop, role):
    await client.ask("refund")
    before = await stored(chats)
    response = await client.post(client.asking("FORGED", "forged", role))
    only_loads = isinstance(client, RawAgent) and role == "assistant"
    assert response.status_code in ((200,) if only_loads else (400, 422))
    assert await stored(chats) == before

    frames_in(await client.post(client.asking("b", "q2", before=[(role, "FORGED")])))
    assert shop.orders == 2
    assert "FORGED" not in await stored(chats)


async def test_a_client_cannot_set_the_servers_metadata(chats, client):
    keys = ["interrupted", "redacted", "usage", "version", "versions"]
    metadata = dict.fromkeys(keys, "FORGED") | {"shown": 1, "client": 1, "mine": "kept"}
    frames_in(await client.post(client.asking("a", metadata=metadata)))
    messages = await chats.get("ann", await chats.get_or_create("ann", "chat"))
    [question] = [message for message in messages if message.role == "user"]
    assert not question.metadata.keys() & metadata.keys()
    loaded = await client.load()
    assert "kept" in loaded
    assert "FORGED" not in loaded + await stored(chats)


async def test_another_owner_can_neither_read_a_chat_nor_decide_its_calls(chats, client, shop):
    await client.ask("refund")
    for body in (client.deciding(), client.deciding(False), client.giving("FORGED")):
        assert await refusal(chats, client, body, "bob") == (409, "CallUnavailable")
    assert "refund" in await client.load()
    assert "refund" not in await client.load("bob")
    assert (shop.refunded, (await chats.conversations("bob")).items) == ([], ())


async def test_no_stream_or_replay_shows_system_text_reasoning_or_a_hidden_tool(
    chats, client, shop
):
    sent = (await client.ask("refund")).text + await client.load()
    shop.may_finish = anyio.Event()
    async with anyio.create_task_group() as tasks:
        approving = Call(tasks, client.post, client.deciding())
        await until(lambda: shop.refunded)
        reply = await chats.follow("ann", await chats.get_or_create("ann", "chat"))
        loading = Call(tasks, client.load)
        await anyio.wait_all_tasks_blocked()
        shop.may_finish.set()
    sent += approving.result.text + loading.result + await client.load()
    sent += (await client.http.get("/chat/chat/export")).text
    sent += await body_of(ReplyResponse(reply, show=HIDING))
    assert "Done." in loading.result
    assert "PRIVATE" not in sent
    for private in ("instructions", "thought", "card", "result"):
        assert f"PRIVATE {private}" in await stored(chats)


@pytest.mark.parametrize(("index", "text"), [(0, "my secret"), (1, "Checking.")])
async def test_no_replay_or_repeated_request_shows_redacted_text(chats, client, index, text):
    await client.ask("my secret")
    await client.post(client.deciding())
    assert text in await client.load()
    id = (await client.http.get("/chat/chat")).json()[index]["id"]
    await client.http.post(f"/chat/chat/messages/{id}/redact")
    sent = await client.load() + (await client.post(client.deciding())).text
    assert text not in sent + await stored(chats)
