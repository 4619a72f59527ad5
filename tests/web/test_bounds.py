"""Pages and bodies are bounded in bytes. `test_sidebar.py` has the bounds on their items."""

import pytest

from actors import Message
from tests.web.support import PNG, client_of, everything_of, mounted, question, text_of, upload

MIB = 2**20


@pytest.mark.thorough
async def test_a_page_of_large_messages_ends_early_and_its_cursor_leads_to_the_rest(web, chats):
    id = await chats.get_or_create("ann", "trip")
    for number, size in enumerate([1, 17, 6, 6, 6]):
        await chats.add("ann", id, Message.user(str(number)), Message.assistant("x" * size * MIB))
    pages, cursor = [], ""
    while cursor is not None:
        page = await web.read("/chat/trip/messages", cursor=cursor)
        pages.append("".join(text_of(message) for message in page["items"][::2]))
        cursor = page["next_cursor"]
    assert pages == ["34", "2", "1", "0"]
    newest = await web.get("/chat/trip")
    assert len(newest.content) < 16 * MIB and "next" in newest.links


async def test_both_protocols_hold_a_question_to_max_size(chats):
    text = "x" * 1001
    asked = {"id": "q1", "role": "user", "content": text}
    bodies = {
        "/chat": {"id": "trip", "messages": [question(text)]},
        "/ag-ui": {"threadId": "trip", "runId": "r", "messages": [asked]},
    }
    async with client_of(mounted(chats, max_size=1000)) as web:
        for url, body in bodies.items():
            refusal = await web.post(url, json=body)
            assert (refusal.status_code, "1000 bytes" in refusal.text) == (422, True)
    assert await everything_of(chats) == []


async def test_an_application_can_refuse_all_files(chats):
    body = {"id": "trip", "messages": [question("Look", "q1", upload(PNG, "image/png"))]}
    async with client_of(mounted(chats, files=False)) as web:
        assert (await web.post("/chat", json=body)).status_code == 422


@pytest.mark.parametrize(
    ("method", "url", "most"),
    [
        ("POST", "/chat", 64 * MIB),
        ("POST", "/ag-ui", 64 * MIB),
        ("PATCH", "/chat/trip", 2**14),
        ("PUT", "/chat/trip/messages/q1/rating", 2**14),
    ],
)
async def test_a_body_is_read_no_further_than_its_limit(web, method, url, most):
    async def twice_the_limit():
        for _ in range(32):
            sent.append(most // 16)
            yield b" " * sent[-1]

    sent, headers = [], {"content-type": "application/json"}
    refusal = await web.request(method, url, content=twice_the_limit(), headers=headers)
    assert refusal.status_code in (413, 422)
    assert len(sent) == 17
