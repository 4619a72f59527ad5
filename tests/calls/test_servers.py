"""A coroutine answer behind each of the responses."""

import json
import re

import pytest

from actors.integrations.starlette import ReplyResponse, TurnResponse, Visibility
from tests.ai_sdk.calls import chunks_of, post, question, sent
from tests.calls.support import YES, deferring, streaming
from tests.integrations.test_turn_response import Client


async def answer(turn):
    for call in turn.open_calls:
        turn.add_result(call, "refunded")
    await turn.relay(streaming({"reasoning_content": "SECRET"}, "Done."))


@pytest.mark.parametrize("options", [{}, {"show": Visibility(reasoning=True)}])
@pytest.mark.parametrize("kind", ["reply", "turn"])
async def test_a_response_has_every_event_but_reasoning_only_if_asked(chats, cid, kind, options):
    await deferring(chats, cid, "a")
    if kind == "reply":
        reply = await chats.start("ann", cid, answer, decisions={"a": YES})
        response = ReplyResponse(reply, **options)
    else:
        response = TurnResponse(chats, "ann", cid, answer, decisions={"a": YES}, **options)
    body = await Client().fetch(response)
    found = [json.loads(data) for data in re.findall(r"event: (?:text|data)\ndata: (.*)", body)]
    thought = ["model.reasoning"] if options else []
    expected = ["tool.approved", "tool.result", "model.start", *thought, "Done.", "model.end"]
    assert [each if isinstance(each, str) else each["type"] for each in found] == expected
    assert ("SECRET" in body) is bool(options)


async def test_the_ai_sdk_is_sent_a_relay_as_its_own_chunks(chats):
    async def look(turn):
        await turn.relay(streaming(calls=[("a", "look", {"n": 1})]))
        turn.add_result(turn.open_calls[0], {"found": 1})
        await answer(turn)

    chunks = await chunks_of(await post(chats, sent(question("q")), look))
    tool, text = ["tool-input-available", "tool-output-available"], ["start", "delta", "end"]
    kinds = ["start", "start-step", *tool, "start-step", *[f"text-{each}" for each in text]]
    assert [chunk["type"] for chunk in chunks] == [*kinds, "finish"]
    assert (chunks[2]["input"], chunks[3]["output"]) == ({"n": 1}, {"found": 1})
    assert "SECRET" not in json.dumps(chunks)
