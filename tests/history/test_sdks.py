"""The providers' real clients, on a mock transport."""

import json
import subprocess
import sys

import anthropic
import httpx2
import openai
import pydantic
import pytest

from actors import Message
from tests.history.providers import Anthropic, Chat, Responses
from tests.support import U
from tests.support.examples import ROOT

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])


def client(kind, replies):
    bodies, replies = [], iter(replies)

    def respond(request):
        bodies.append(json.loads(request.content))
        reply = next(replies)
        return reply if isinstance(reply, httpx2.Response) else httpx2.Response(200, json=reply)

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(respond))
    return kind(api_key="none", base_url="http://127.0.0.1:1", http_client=http), bodies


def completion(message):
    return {"id": "1", "choices": [{"index": 0, "finish_reason": "stop", "message": message}]}


def reply(message, stop="end_turn"):
    usage = {"input_tokens": 1, "output_tokens": 1}
    return {
        "id": "1",
        "type": "message",
        "model": "m",
        "stop_reason": stop,
        "usage": usage,
    } | message


class Weather(pydantic.BaseModel):
    city: str


@pytest.mark.parametrize("method", ["create", "parse"])
async def test_a_tool_loop_runs_through_the_chat_completions_client(chats, cid, method):
    [call], [answer] = Chat.call("1", arguments='{"city": "Oslo"}'), Chat.say("assistant", "Cold")
    sdk, bodies = client(openai.AsyncOpenAI, [completion(call), completion(answer)])
    ask = getattr(sdk.chat.completions, method)
    tools = [openai.pydantic_function_tool(Weather, name="f")]
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q", metadata={"private": 1}))
        for result in Chat.result("1"), []:
            got = await ask(model="m", messages=turn.prompt(system="rules"), tools=tools)
            turn.add(got.choices[0].message, *result)
    expected = [*Chat.say("user", "q"), call, *Chat.result("1")]
    assert bodies[1]["messages"] == Chat.say("system", "rules") + expected
    last = (await chats.get("ann", cid))[-1].to_dict()
    assert last in (answer, answer | {"tool_calls": None})  # `parse` sets that, and sends it too


@pytest.mark.parametrize("method", ["create", "parse"])
async def test_a_tool_loop_runs_through_the_responses_client(chats, cid, method):
    first = Responses.think("hm") + Responses.call("1", arguments='{"city": "Oslo"}')
    text = {"type": "output_text", "text": "Cold", "annotations": []}
    last = [{"type": "message", "id": "2", "role": "assistant", "content": [text]}]
    sdk, bodies = client(openai.AsyncOpenAI, [{"output": first}, {"output": last}])
    tools = [openai.pydantic_function_tool(Weather, name="f")] * (method == "parse")
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q"))
        for result in Responses.result("1"), []:
            got = await getattr(sdk.responses, method)(model="m", input=turn.prompt(), tools=tools)
            turn.add(*got.output, *result)
    assert bodies[1]["input"] == Chat.say("user", "q") + first + Responses.result("1")
    assert (await chats.get("ann", cid))[-1].to_dict() == last[0]


async def test_a_streamed_anthropic_message_is_stored_as_its_sdk_would_send_it():
    use = {"type": "tool_use", "id": "1", "name": "f", "input": {}}
    events = [
        {"type": "message_start", "message": reply({"role": "assistant", "content": []})},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "a"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": use},
        {
            "type": "content_block_delta",
            "index": 1,
            "delta": {"type": "input_json_delta", "partial_json": '{"x": 1}'},
        },
        {"type": "content_block_stop", "index": 1},
        {"type": "message_stop"},
    ]
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    replies = [httpx2.Response(200, text=text), reply(Anthropic.say("assistant", "a")[0])]
    sdk, bodies = client(anthropic.AsyncAnthropic, replies)
    async with sdk.messages.stream(model="m", max_tokens=9, messages=[]) as stream:
        final = await stream.get_final_message()
    nested = {"role": "assistant", "content": final.content}
    await sdk.messages.create(model="m", max_tokens=9, messages=[nested])
    assert Message.of(final).to_dict() == Message.of(nested).to_dict() == bodies[1]["messages"][0]


@pytest.mark.thorough  # mypy reads over 6,000 of the SDKs' modules
async def test_passing_a_prompt_to_each_client_type_checks(tmp_path):
    (tmp_path / "use.py").write_text(
        """
import anthropic, openai
from google import genai
from actors import Supervisor

async def use(chats: Supervisor, o: openai.AsyncOpenAI, a: anthropic.AsyncAnthropic) -> int:
    async with chats.turn("ann", "id") as turn:
        turn.add((await o.chat.completions.create(model="m", messages=turn.prompt())).choices[0].message)
        turn.add(*(await o.responses.create(model="m", input=turn.prompt())).output)
        turn.add(await a.messages.create(model="m", max_tokens=9, messages=turn.prompt()))
        await genai.Client().aio.models.generate_content(model="m", contents=turn.prompt(format="gemini"))
        return 1
"""  # noqa: E501
    )
    command = [sys.executable, "-m", "mypy", "--strict", tmp_path / "use.py"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
