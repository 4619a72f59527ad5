"""A framework takes one result for each call, where Gemini lets a tool give several."""

from actors.integrations.openai_agents import TurnSession
from tests.calls.support import calling
from tests.support import U


def result(output, **fields):
    response = {"id": "c", "name": "look", "response": {"output": output}, **fields}
    return {"role": "user", "parts": [{"functionResponse": response}]}


async def test_a_framework_is_given_a_calls_latest_result(chats, cid):
    results = result("so far", willContinue=True), result("all of it")
    await chats.add("ann", cid, U("Look"), *calling("gemini", ("c", "look")), *results)
    async with chats.turn("ann", cid) as turn:
        items = await TurnSession(turn).get_items()
    [output] = [item["output"] for item in items if item.get("type") == "function_call_output"]
    assert "all of it" in str(output)
