"""What an answer yields, and what the client is then sent.

This tests the private module `actors.integrations._pages.chunks`.
"""

import json

import pytest

from actors.integrations._pages.chunks import InvalidChunk, as_chunk
from tests.ai_sdk.calls import chunks_of, history, post, question, sent, yielding
from tests.support import roomy

PROVIDER = {"providerMetadata": {"openai": {"a": 1}}}
TOOL = {"toolCallId": "c", "providerExecuted": True, "dynamic": True, "toolMetadata": {}} | PROVIDER
CALL = TOOL | {"toolName": "t", "title": "T"}
FULLEST = {
    "start": {"messageId": "m", "messageMetadata": {}},
    "finish": {"finishReason": "length", "messageMetadata": {}},
    "start-step": {},
    "finish-step": {},
    "message-metadata": {"messageMetadata": {}},
    "abort": {"reason": "r"},
    "error": {"errorText": "e"},
    **{f"{part}-start": {"id": "p"} | PROVIDER for part in ("text", "reasoning")},
    **{f"{part}-delta": {"id": "p", "delta": "d"} | PROVIDER for part in ("text", "reasoning")},
    **{f"{part}-end": {"id": "p"} | PROVIDER for part in ("text", "reasoning")},
    "tool-input-start": CALL | {"inputEncoding": "json"},
    "tool-input-delta": {"toolCallId": "c", "inputTextDelta": "{"},
    "tool-input-available": CALL | {"input": {}},
    "tool-input-error": CALL | {"input": {}, "errorText": "e"},
    "tool-approval-request": {"toolCallId": "c", "approvalId": "a", "signature": "s"},
    "tool-output-available": TOOL | {"output": 1, "preliminary": True},
    "tool-output-error": TOOL | {"errorText": "e"},
    "tool-output-denied": {"toolCallId": "c"},
    "source-url": {"sourceId": "s", "url": "u", "title": "T"} | PROVIDER,
    "source-document": {"sourceId": "s", "mediaType": "m", "title": "T", "filename": "f"},
    "file": {"url": "u", "mediaType": "m"} | PROVIDER,
    "data-note": {"data": 1, "id": "d", "transient": True},
}


def test_whatever_passes_the_check_passes_the_clients_own_schema(node):
    passed = []
    for kind, fields in FULLEST.items():
        whole = {"type": kind} | fields
        passed.append(as_chunk(whole))
        for name in whole:
            variants = [whole | {name: odd} for odd in (None, 1, "x", True, [], {"a": 1})]
            for variant in [*variants, {k: v for k, v in whole.items() if k != name}]:
                try:
                    passed.append(as_chunk(variant))
                except InvalidChunk:
                    continue
    accepted = node.ask("accepts", chunks=passed)
    assert [chunk for chunk, ok in zip(passed, accepted, strict=True) if not ok] == []


async def streamed(*items):
    async with roomy() as chats:
        chunks = await chunks_of(await post(chats, sent(question("a")), yielding(*items)))
        return chunks, await history(chats)


OPEN = {"type": "text-start", "id": "p"}
DELTA = {"type": "text-delta", "id": "p", "delta": "SECRET"}


@pytest.mark.parametrize(
    ("items", "named"),
    [
        ([["SECRET"]], "type"),
        ([{"type": "SECRET"}], "type"),
        ([OPEN, DELTA | {"delta": ["SECRET"]}], "delta must be a string"),
        ([DELTA], "text-start"),
        ([OPEN, {"type": "text-end", "id": "p"}, DELTA], "text-start"),
        ([OPEN, {"type": "finish-step"}, DELTA], "text-start"),
        ([{"type": "tool-input-delta", "toolCallId": "c", "inputTextDelta": ""}], "input-start"),
        ([{"type": "tool-output-available", "toolCallId": "c", "output": "SECRET"}], "its call"),
        ([{"type": "data-x", "data": [{"__proto__": "SECRET"}]}], "__proto__"),
    ],
)
@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_a_bad_chunk_fails_the_reply_and_is_never_sent(items, named, capfd, caplog):
    chunks, stored = await streamed("so far", *items, "never")
    assert named in json.loads(chunks[-1]["errorText"])["detail"]
    assert stored == ["a", "so far"]
    logged = "".join(capfd.readouterr()) + caplog.text
    assert "InvalidChunk" in logged
    assert "SECRET" not in logged + json.dumps(chunks)


async def test_an_answers_own_start_and_finish_only_add_to_the_message():
    start = {"type": "start", "messageId": "mine", "messageMetadata": {"model": "m"}}
    finish = {"type": "finish", "finishReason": "length", "messageMetadata": None}
    chunks, _ = await streamed(start, "text", finish)
    assert chunks[0]["type"] == "start" and chunks[0]["messageId"] != "mine"
    assert chunks[1] == {"type": "message-metadata", "messageMetadata": {"model": "m"}}
    kinds = [chunk["type"] for chunk in chunks[2:-1]]
    assert kinds == ["start-step", "text-start", "text-delta", "text-end"]
    assert chunks[-1] == {"type": "finish", "finishReason": "length"}


async def test_a_reply_that_fails_after_its_own_finish_does_not_look_finished():
    chunks, _ = await streamed({"type": "finish"}, OSError())
    assert [chunk["type"] for chunk in chunks] == ["error"]


async def test_an_error_chunk_is_the_last_and_fails_the_reply():
    error = {"type": "error", "errorText": "Out of credit"}
    chunks, stored = await streamed("so far", error, "never")
    assert (chunks[-1], stored) == (error, ["a", "so far"])
