"""Every route against one conversation, in which all that must stay in is marked SECRET."""

import anyio
import pytest

from actors import Message, TurnWindow
from actors.integrations.starlette import Visibility
from tests.support import PATIENCE, roomy, texts
from tests.web.support import (
    PNG,
    changing,
    client_of,
    everything_of,
    mounted,
    question,
    upload,
)

HIDING = Visibility(hide_arguments=["lookup"], hide_results=["lookup"])


async def said(*blocks):
    """Anthropic's stream, with each block whole at its start."""
    message = {"id": "m", "role": "assistant", "type": "message", "content": []}
    yield {"type": "message_start", "message": message | {"model": "SECRET-model"}}
    for index, block in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}
    yield {"type": "message_stop"}


async def answer(turn):
    thought = {"type": "thinking", "thinking": "word SECRET-thought", "signature": "SECRET-sign"}
    use = {"type": "tool_use", "id": turn.reply_id, "name": "lookup", "input": {"word": "SECRET"}}
    await turn.relay(said(thought, use))
    turn.add_result(turn.open_calls[0], "word SECRET-result")
    turn.add(Message.system("word SECRET-reminder"))
    await turn.relay(said({"type": "text", "text": "word PUBLIC"}))
    turn.metadata["cost"] = "SECRET-cost"


@pytest.fixture
async def web(chats):
    async with client_of(mounted(chats, answer, show=HIDING)) as web:
        id = await chats.get_or_create("ann", "trip", {"plan": "SECRET-plan"})
        await chats.add("ann", id, Message.system("word SECRET-rules"))
        await web.ask("word SECRET-password", "q1", upload(b"SECRET", "text/plain", "SECRET.txt"))
        await web.ask("word", "q2", upload(PNG, "image/png"))
        await web.ask("word", "q2", upload(PNG, "image/png"), trigger="regenerate-message")
        for message in await chats.peek("ann", id):
            await chats.update_metadata("ann", id, {"audit": "SECRET"}, message_id=message.id)
        assert (await web.post("/chat/trip/messages/q1/redact")).status_code == 204
        yield web


async def reads(web, chat="trip"):
    """A request for each route that only reads, but for the endless `/changes`."""
    file = (await web.read("/chat/trip"))[2]["parts"][1]["url"].rpartition("/")[2]
    below = "", "/stream", "/info", "/messages", "/export", "/context", f"/files/{file}"
    urls = ["/chat", "/search?q=word", "/search?q=secret", *(f"/chat/{chat}{b}" for b in below)]
    load = {"threadId": chat, "runId": "r", "messages": []}
    return [("GET", url, None) for url in urls] + [("POST", "/ag-ui", load)]


async def test_no_route_shows_instructions_reasoning_server_metadata_or_redacted_text(web, chats):
    stored = str(await everything_of(chats))
    for kept in "thought", "result", "reminder", "cost", "plan", "rules", "model":
        assert f"SECRET-{kept}" in stored
    assert "SECRET-password" not in stored

    last, public = (await web.read("/chat/trip"))[-1]["id"], 0
    for method, url, body in await reads(web) + changing("trip", last):
        response = await web.request(method, url, json=body)
        assert response.is_success or url.endswith("/context"), url
        assert "secret" not in f"{response.text}{response.headers.raw}".lower(), url
        assert response.headers["cache-control"] == "no-store", url
        public += "PUBLIC" in response.text
    assert public >= 7  # both histories, the search, the export, the snapshot and both replies


async def test_reading_changes_nothing(web, chats):
    before = await everything_of(chats)
    for method, url, body in await reads(web) + await reads(web, "unknown"):
        await web.request(method, url, json=body)
    assert await everything_of(chats) == before


@pytest.mark.parametrize("by", ["id", "conversation_id"])
async def test_no_route_reaches_another_owners_chat(web, chats, by):
    before, chat = await everything_of(chats), (await web.read("/chat/trip/info"))[by]
    last = (await web.read("/chat/trip"))[-1]["id"]
    async with client_of(mounted(chats, show_context=True), user="bob") as bob:
        # The two that would create a chat of his own go last.
        for method, url, body in await reads(web, chat) + changing(chat, last)[::-1]:
            response = await bob.request(method, url, json=body)
            assert "PUBLIC" not in response.text and response.content != PNG, url
            if url.startswith(f"/chat/{chat}/messages/") or method in ("PATCH", "DELETE"):
                assert response.status_code == 404, url
    assert await everything_of(chats) == before


async def test_metadata_that_is_posted_with_a_question_sets_none_of_the_servers(web, chats):
    forged = {"usage": {"input_tokens": 9}, "redacted": True, "failed_reply": {"error": "Mine"}}
    body = {"id": "new", "messages": [question("Hi") | {"metadata": forged}], "metadata": forged}
    await web.post("/chat", json=body | {"title": "Mine"})
    [info] = (await chats.conversations("ann", name="new")).items
    assert not forged.keys() & {*info.metadata, *(await chats.peek("ann", info.id))[0].metadata}
    shown = await web.read("/chat/new/info")
    assert (shown["title"], shown["failure"]) == ("Hi", None)


async def test_a_redacted_answer_is_in_no_replay_of_its_reply_and_no_summary():
    async def tell(turn):
        yield {"type": "data-note", "data": "SECRET-note"}
        yield "word SECRET"

    async def summarize(due):
        return " ".join([due.summary or "", *texts(due.messages)])

    async def summary():
        return (await web.read("/chat/trip/context"))["summary"] or ""

    async def everything_shown():
        load = {"threadId": "trip", "runId": "r", "messages": []}
        below = "", "/stream", "/info", "/messages", "/export", "/context"
        urls = ["/chat", "/search?q=word", *(f"/chat/trip{b}" for b in below)]
        responses = [await web.get(url) for url in urls]
        responses.append(await web.post("/ag-ui", json=load))
        responses.append(await web.post("/chat", json=last_request))  # as a late retry
        return [response.text for response in responses]

    async with (
        roomy(window=TurnWindow(1), summarizer=summarize, keep_transcript=True) as chats,
        client_of(mounted(chats, tell, show_context=True)) as web,
    ):
        await web.ask("Tell", "q1")
        last_request = {"id": "trip", "messages": [question("Tell", "q2")]}
        await web.post("/chat", json=last_request)
        with anyio.fail_after(PATIENCE):
            while "SECRET" not in await summary():
                await anyio.sleep(0.01)
        assert sum("SECRET" in text for text in await everything_shown()) == 8
        for answer in (await web.read("/chat/trip"))[1::2]:
            await web.post(f"/chat/trip/messages/{answer['id']}/redact")
        assert [text for text in await everything_shown() if "SECRET" in text] == []


async def test_instructions_inside_a_frameworks_question_are_on_no_route(chats):
    parts = [
        {"part_kind": "system-prompt", "content": "word SECRET"},
        {"part_kind": "user-prompt", "content": "word PUBLIC"},
    ]
    request = {"kind": "request", "parts": parts, "instructions": "word SECRET"}
    id = await chats.get_or_create("ann", "trip")
    await chats.add("ann", id, Message.of(request, role="user"))
    async with client_of(mounted(chats)) as web:
        await web.ask("Hi", "q2")
        for url in "/chat", "/chat/trip", "/chat/trip/export", "/search?q=word":
            shown = (await web.get(url)).text
            assert "PUBLIC" in shown and "SECRET" not in shown, url
