"""Orderings that a socket cannot force, driven through ASGI on every event loop."""

import signal
from datetime import UTC, datetime

import anyio
import pydantic
from sse_starlette import ServerSentEvent
from starlette.background import BackgroundTask

from actors.integrations import starlette
from actors.integrations.starlette import ReplyResponse, TurnResponse
from tests.support import A, Call, U, stalled, texts, until
from tests.support.tuning import tune


class Client:
    def __init__(self):
        self.gone, self.status, self.body = anyio.Event(), None, ""

    async def receive(self):
        await self.gone.wait()
        return {"type": "http.disconnect"}

    async def send(self, message):
        self.status = message.get("status", self.status)
        self.body += message.get("body", b"").decode()

    async def fetch(self, response):
        await response({"type": "http"}, self.receive, self.send)
        return self.body


async def test_a_client_that_leaves_while_queued_never_reaches_the_model(chats, cid):
    client = Client()
    async with anyio.create_task_group() as tasks:
        running = await stalled(tasks, chats, cid)
        call = Call(tasks, client.fetch, TurnResponse(chats, "ann", cid, None))
        await until(lambda: chats.stats().waiting == 1)
        client.gone.set()
        assert await call.outcome() == ""
        assert (client.status, chats.stats().waiting) == (None, 0)
        running.resume()


async def test_a_reply_can_store_its_own_message_and_send_other_events(chats, cid):
    async def reply(turn):
        yield "text"
        yield {"tool": "f"}
        yield ServerSentEvent("mine", event="own", sep="\n")
        turn.add(A("my own"))

    after = []
    response = TurnResponse(chats, "ann", cid, reply, add_reply=False, key="")
    response.background = BackgroundTask(after.append, "ran")
    assert (await Client().fetch(response)).split("\n\n") == [
        'event: text\ndata: "text"',
        'event: data\ndata: {"tool": "f"}',
        "event: own\ndata: mine",
        "event: done\ndata: {}",
        "",
    ]
    assert (texts(await chats.get("ann", cid)), after) == (["my own"], ["ran"])


async def test_a_commit_that_fails_is_an_error_and_never_done(chats, cid):
    async def reply(turn):
        turn.metadata["bad"] = object()
        yield "text"

    body = await Client().fetch(TurnResponse(chats, "ann", cid, reply))
    assert "InvalidMessage" in body
    assert "done" not in body


async def test_a_silent_model_gets_pings(chats, cid, monkeypatch):
    async def reply(turn):
        await until(lambda: ": ping" in client.body)
        yield "at last"

    tune(monkeypatch, ping_seconds=0.001)
    client = Client()
    assert (await client.fetch(TurnResponse(chats, "ann", cid, reply))).endswith("data: {}\n\n")


async def test_a_pydantic_model_is_sent_as_its_own_json(chats, cid):
    class Own(pydantic.BaseModel):
        at: datetime
        hidden: str = pydantic.Field(exclude=True)

    async def reply(turn):
        yield [Own(at=datetime(2020, 1, 1, tzinfo=UTC), hidden="SECRET")]

    body = await Client().fetch(TurnResponse(chats, "ann", cid, reply))
    assert body.startswith('event: data\ndata: [{"at": "2020-01-01T00:00:00Z"}]\n\nevent: done')


async def test_regenerating_after_a_rollback_replaces_only_the_answer_that_it_names(chats, cid):
    async def failing(turn):
        turn.add(U("q2"))
        raise OSError
        yield

    async def reply(turn):
        yield "again"

    _, answer = await chats.add("ann", cid, U("q1"), A("a1"))
    await Client().fetch(TurnResponse(chats, "ann", cid, failing))
    await Client().fetch(TurnResponse(chats, "ann", cid, reply, instead_of=answer.id))
    assert texts(await chats.get("ann", cid)) == ["q1", "again"]


async def test_open_responses_share_one_watch_for_the_servers_exit(chats, monkeypatch):
    class Server:
        watchers, is_exiting = set(), False

        @property
        def should_exit(self):
            self.watchers.add(anyio.get_current_task().id)
            return self.is_exiting

        def handle_exit(self): ...

    async def reply(turn):
        yield "begun"
        await anyio.sleep_forever()

    async def fetch(client):
        return await client.fetch(ReplyResponse(await start()))

    async def start():
        return await chats.start("ann", await chats.create("ann"), reply, timeout=None)

    server, clients = Server(), [Client() for _ in range(10)]
    monkeypatch.setattr(signal, "getsignal", lambda _: server.handle_exit)
    async with anyio.create_task_group() as tasks:
        calls = []
        for client in clients:
            calls.append(Call(tasks, fetch, client))
            await until(lambda client=client: "begun" in client.body)
        assert len(server.watchers) == 1
        clients[0].gone.set()  # another must take the watch over
        await calls[0].outcome()
        server.is_exiting = True
        assert all(["begun" in await call.outcome() for call in calls[1:]])
    await chats.delete_all("ann")


async def test_a_quick_answer_goes_to_its_reader_in_groups(chats, cid, monkeypatch):
    async def reply(turn):
        await until(lambda: "event: start" in client.body)
        for _ in range(200):
            await anyio.wait_all_tasks_blocked()
            yield "x"
        await anyio.wait_all_tasks_blocked()
        sent_so_far.append(client.body.count('"x"'))
        client.gone.set()

    monkeypatch.setattr(starlette, "_GROUPING_SECONDS", 3600)
    client, sent_so_far = Client(), []
    await client.fetch(ReplyResponse(await chats.start("ann", cid, reply)))
    assert sent_so_far == [2]  # the first at once, and the second, which shows that it is quick
