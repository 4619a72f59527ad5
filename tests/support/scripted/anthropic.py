"""An answer as Anthropic's Messages API gives it."""

import json

from tests.support.scripted import answers
from tests.support.scripted.answers import Call, Refuse, Say, Search, Think, tokens

ERROR = {"type": "error", "error": {"type": "overloaded_error", "message": answers.PRIVATE}}


def response(answer):
    reasons = {"stop": "end_turn", "length": "max_tokens", "calls": "tool_use"}
    return {
        "id": f"msg_{answer.serial}",
        "type": "message",
        "role": "assistant",
        "model": answers.MODEL,
        "content": [block for block, _ in _blocks(answer)],
        "stop_reason": answer.reason(**reasons, refusal="refusal"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": answers.INPUT - answers.CACHED - 10,
            "cache_creation_input_tokens": 10,
            "cache_read_input_tokens": answers.CACHED,
            "output_tokens": answers.OUTPUT,
        },
    }


def events(answer):
    whole = response(answer)
    begun = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": whole | begun}
    yield {"type": "ping"}
    for index, (block, written) in enumerate(_blocks(answer)):
        empty = {"text": "", "thinking": "", "signature": "", "input": {}, "citations": []}
        opening = block | {name: empty[name] for name in empty if name in block}
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        for delta in _deltas(block, written):
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": answers.OUTPUT}}
    yield {"type": "message_stop"}


def _blocks(answer):
    """Each block, and its input as the model wrote it."""
    for number, piece in enumerate(answer.pieces):
        match piece:
            case Say(text, None) | Refuse(text):
                yield {"type": "text", "text": text}, None
            case Say(text, url):
                cited = {"type": "web_search_result_location", "url": url, "title": "A page"}
                cited |= {"cited_text": "A line", "encrypted_index": "aW5k"}
                yield {"type": "text", "text": text, "citations": [cited]}, None
            case Think(text):
                yield {"type": "thinking", "thinking": text, "signature": "c2lnbmVk"}, None
            case Search(query, url):
                id, given = f"srvtoolu_{answer.serial}_{number}", {"query": query}
                call = {"type": "server_tool_use", "id": id, "name": "web_search", "input": given}
                yield call, json.dumps(given)
                hit = {"type": "web_search_result", "url": url, "title": "A page"}
                hits = [hit | {"encrypted_content": "aGl0"}]
                yield {"type": "web_search_tool_result", "tool_use_id": id, "content": hits}, None
            case Call(name, arguments, id):
                given = {} if piece.is_cut or isinstance(arguments, str) else arguments
                call = {"type": "tool_use", "id": id, "name": name, "input": given}
                yield call, piece.json if arguments else ""


def _deltas(block, written):
    for citation in block.get("citations", ()):
        yield {"type": "citations_delta", "citation": citation}
    for name in "text", "thinking":
        for token in tokens(block.get(name, "")):
            yield {"type": f"{name}_delta", name: token}
    if "signature" in block:
        yield {"type": "signature_delta", "signature": block["signature"]}
    if written is not None:
        for token in "", *tokens(written):
            yield {"type": "input_json_delta", "partial_json": token}
