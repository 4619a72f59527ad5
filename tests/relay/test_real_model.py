"""One conversation through a real server's three APIs, such as llama.cpp's. It is opt-in."""

import os

import pytest

from tests.relay.sdks import check_prompts, opened
from tests.support import U, roomy

URL = os.getenv("ACTORS_TEST_MODEL_URL", "").removesuffix("/v1")
WAYS = [
    f"{format}:{way}"
    for way in ("raw", "helper")
    for format in ("openai-chat", "openai-responses", "anthropic")
]


def options(format, tokens):
    name = {"model": os.environ["ACTORS_TEST_MODEL"]}
    if format == "openai-chat":
        return name | {"max_tokens": tokens, "stream_options": {"include_usage": True}}
    return name | {"max_tokens" if format == "anthropic" else "max_output_tokens": tokens}


@pytest.mark.skipif(not URL, reason="no live model is set")
async def test_a_conversation_moves_between_a_real_servers_apis_and_survives_stops():
    async def ask(sdk, question, *, tokens, stop=False):
        async def answer(turn):
            turn.add(U(question))
            check_prompts(turn)
            await turn.relay(sdk.stream(turn, **options(sdk.format, tokens)))

        reply, pieces = await chats.start("ann", cid, answer), []
        async for event in reply.events():
            if isinstance(event.data, str):
                pieces.append(event.data)
                if stop and len(pieces) == 2:
                    await chats.stop("ann", cid)
        ending = await reply.wait()
        assert ending.outcome == ("stopped" if stop else "completed"), ending.error
        assert "".join(message.text for message in ending.messages[1:]) == "".join(pieces) != ""
        return ending.messages[-1].metadata

    async with roomy() as chats:
        cid, prompt_sizes = await chats.create("ann"), []
        for way in WAYS:
            async with opened(way, URL) as sdk:
                stopped = await ask(sdk, "Tell me a long story about Oslo.", tokens=500, stop=True)
                metadata = await ask(sdk, "Tell me about Norway.", tokens=16)
            print(way, metadata)
            assert stopped["interrupted"] and metadata["model"]
            assert metadata["finish_reason"] in ("stop", "length")
            assert 0 < metadata["usage"]["output_tokens"] <= 16
            prompt_sizes.append(metadata["usage"]["input_tokens"])
    assert prompt_sizes == sorted(set(prompt_sizes))
