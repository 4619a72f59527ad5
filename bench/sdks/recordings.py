"""A text answer as each provider streams it, with one server-sent event for each token."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

Event = dict[str, Any]


def frames(events: Iterable[Event]) -> list[bytes]:
    named = ((f"event: {event['type']}\n" if "type" in event else "", event) for event in events)
    return [f"{name}data: {json.dumps(event)}\n\n".encode() for name, event in named]


def chat(tokens: list[str]) -> Iterator[Event]:
    def chunk(delta: Event, reason: str | None = None) -> Event:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    head: Event = {
        "id": "chatcmpl-1",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "m",
    }
    yield chunk({"role": "assistant", "content": "", "refusal": None})
    yield from (chunk({"content": token}) for token in tokens)
    yield chunk({}, "stop")
    yield head | {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": len(tokens)}}


def responses(tokens: list[str]) -> Iterator[Event]:
    def event(name: str, **fields: object) -> Event:
        return {"type": f"response.{name}", "sequence_number": 0, **fields}

    text = "".join(tokens)
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "content": [part]}
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    response = {"id": "resp_1", "object": "response", "model": "m", "output": []}
    usage = {"input_tokens": 9, "output_tokens": len(tokens)}
    yield event("created", response=response)
    yield event("output_item.added", output_index=0, item=item | {"content": []})
    yield event("content_part.added", part=part | {"text": ""}, **place)
    yield from (event("output_text.delta", delta=token, logprobs=[], **place) for token in tokens)
    yield event("output_text.done", text=text, logprobs=[], **place)
    yield event("content_part.done", part=part, **place)
    yield event("output_item.done", output_index=0, item=item)
    yield event("completed", response=response | {"output": [item], "usage": usage})


def anthropic(tokens: list[str]) -> Iterator[Event]:
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    usage = {"input_tokens": 9, "output_tokens": len(tokens)}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    for token in tokens:
        delta = {"type": "text_delta", "text": token}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}
    yield {"type": "message_stop"}


def gemini(tokens: list[str]) -> Iterator[Event]:
    for count, token in enumerate(tokens, 1):
        candidate: Event = {"index": 0, "content": {"role": "model", "parts": [{"text": token}]}}
        if count == len(tokens):
            candidate["finishReason"] = "STOP"
        usage = {"promptTokenCount": 9, "candidatesTokenCount": count}
        yield {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "m"}
