import pytest

from tests.web.support import client_of, mounted, question, upload

TOO_LONG = {
    "/chat": {"id": "trip", "messages": [question("x" * 6)]},
    "/ag-ui": {
        "threadId": "trip",
        "runId": "r",
        "messages": [{"id": "q1", "role": "user", "content": "x" * 6}],
    },
}


@pytest.mark.parametrize("route", TOO_LONG)
async def test_a_question_over_max_text_is_refused_and_creates_no_chat(chats, route):
    async with client_of(mounted(chats, max_text=5)) as web:
        refusal = await web.post(route, json=TOO_LONG[route])
        assert refusal.status_code == 422
        assert refusal.json()["detail"] == "the question is over 5 characters"
        assert (await web.read("/chat"))["items"] == []


async def test_max_text_counts_characters_and_leaves_out_files(chats):
    async with client_of(mounted(chats, max_text=5)) as web:
        await web.ask("🙂" * 5, "q1", upload(b"a long list", "text/plain"))
        assert (await web.texts())[0] == "🙂" * 5
