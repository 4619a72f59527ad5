"""Requests that are unusual, and allowed."""

from tests.calls.support import calling
from tests.web.support import client_of, frames, mounted, question


async def test_a_data_part_with_no_data_does_not_spoil_the_chat_for_ag_ui(web):
    await web.ask("Hi", "q1", {"type": "data-mark"})
    events = frames(
        await web.post("/ag-ui", json={"threadId": "trip", "runId": "r", "messages": []})
    )
    [snapshot] = [event for event in events if event["type"] == "MESSAGES_SNAPSHOT"]
    assert [message["content"] for message in snapshot["messages"]] == ["Hi", "You said Hi"]


async def test_a_tools_output_is_measured_in_its_own_bytes(chats):
    async def answer(turn):
        if turn.messages[-1].role == "user":
            turn.add(*calling("openai-chat", ("c", "locate")))
            turn.defer(turn.open_calls[0], "output")

    async with client_of(mounted(chats, answer, max_size=1000)) as web:
        await web.ask("Where?")
        _, asking = await web.read("/chat/trip")
        for output, status in ("東" * 400, 422), ("東" * 300, 200):
            asking["parts"][-1] |= {"state": "output-available", "output": output}
            messages = [question("Where?"), asking]
            body = {"id": "trip", "messages": messages, "messageId": asking["id"]}
            assert (await web.post("/chat", json=body)).status_code == status
