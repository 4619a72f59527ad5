"""Requests that are past a limit get a 4xx, and change nothing."""

import pytest

from actors import InvalidArgument
from actors.integrations import ai_sdk
from tests.web.support import everything_of, question


@pytest.mark.parametrize("query", ["", " \t", "SECRET" * 5000], ids=["empty", "blank", "enormous"])
async def test_a_blank_or_enormous_query_is_a_400(web, query):
    await web.ask("Hi")
    response = await web.get("/search", params={"q": query})
    assert (response.status_code, response.json()["error"]) == (400, "InvalidArgument")
    assert "SECRET" not in response.text


async def test_a_messages_id_may_have_256_characters_and_no_more(web, chats):
    await web.ask("Hi", "q" * 256)
    before, id = await everything_of(chats), "q" * 257
    asked = {"id": id, "role": "user", "content": "Hi"}
    for url, body in [
        ("/chat", {"id": "trip", "messages": [question("Hi", id)]}),
        ("/ag-ui", {"threadId": "trip", "runId": "r", "messages": [asked]}),
    ]:
        assert (await web.post(url, json=body)).status_code == 400
    assert await everything_of(chats) == before


@pytest.mark.parametrize(("length", "error"), [(2000, "CallUnavailable"), (2001, "InvalidMessage")])
async def test_a_reason_may_have_2000_characters_and_no_more(web, length, error):
    """No call waits, so a reason that is short enough gets as far as that refusal."""
    denial = {"approved": False, "reason": "x" * length}
    part = {"type": "tool-refund", "state": "approval-responded", "approval": {"id": "i", **denial}}
    answer = {"id": "a1", "role": "assistant", "parts": [part]}
    resume = [{"interruptId": "i", "status": "resolved", "payload": denial}]
    for url, body in [
        ("/chat", {"id": "trip", "messages": [answer]}),
        ("/ag-ui", {"threadId": "trip", "runId": "r", "messages": [], "resume": resume}),
    ]:
        assert (await web.post(url, json=body)).json()["error"] == error


async def test_a_page_of_history_may_ask_for_1000_messages_and_no_more(web, chats):
    await web.ask("Hi")
    assert len((await ai_sdk.history_page(chats, "ann", "trip", limit=1000)).items) == 2
    with pytest.raises(InvalidArgument, match="limit must be"):
        await ai_sdk.history_page(chats, "ann", "trip", limit=1001)
