"""An answer as OpenAI's Responses API gives it."""

from tests.support.scripted import answers
from tests.support.scripted.answers import Call, Refuse, Say, Search, Think, tokens

ERROR = {"type": "error", "code": "server_error", "message": answers.PRIVATE, "param": None}


def response(answer):
    return {
        "id": f"resp_{answer.serial}",
        "object": "response",
        "created_at": 1,
        "model": answers.MODEL,
        "status": "incomplete" if answer.at_limit else "completed",
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if answer.at_limit else None,
        "output": [_item(piece, f"{answer.serial}_{n}") for n, piece in enumerate(answer.pieces)],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": answers.INPUT,
            "input_tokens_details": {"cached_tokens": answers.CACHED},
            "output_tokens": answers.OUTPUT,
            "output_tokens_details": {"reasoning_tokens": answers.THINKING},
            "total_tokens": answers.INPUT + answers.OUTPUT,
        },
    }


def events(answer):
    for number, (name, fields) in enumerate(_events(response(answer))):
        yield {"type": f"response.{name}", "sequence_number": number, **fields}


def _item(piece, serial):
    message = {"type": "message", "id": f"msg_{serial}", "role": "assistant", "status": "completed"}
    match piece:
        case Say(text, url):
            cited = {"type": "url_citation", "url": url, "title": "A page"}
            notes = [cited | {"start_index": 0, "end_index": len(text)}] if url else []
            part = {"type": "output_text", "text": text, "annotations": notes}
            return message | {"content": [part]}
        case Refuse(text):
            return message | {"content": [{"type": "refusal", "refusal": text}]}
        case Think(text):
            thought = {"summary": [{"type": "summary_text", "text": text}]}
            return {
                "type": "reasoning",
                "id": f"rs_{serial}",
                "encrypted_content": "c2Vh",
            } | thought
        case Search(query, url):
            action = {"type": "search", "query": query, "sources": [{"type": "url", "url": url}]}
            search = {"type": "web_search_call", "id": f"ws_{serial}"}
            return search | {"status": "completed", "action": action}
        case Call():
            call = {"type": "function_call", "id": f"fc_{serial}", "call_id": piece.id}
            status = "incomplete" if piece.is_cut else "completed"
            return call | {"name": piece.name, "arguments": piece.json, "status": status}


def _events(whole):
    begun = whole | {
        "status": "in_progress",
        "incomplete_details": None,
        "output": [],
        "usage": None,
    }
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    for index, item in enumerate(whole["output"]):
        empty = {"content": [], "summary": [], "arguments": "", "status": "in_progress"}
        added = item | {name: empty[name] for name in empty if name in item}
        yield "output_item.added", {"output_index": index, "item": added}
        for name, fields in _growth(item):
            yield name, {"output_index": index, "item_id": item["id"], **fields}
        yield "output_item.done", {"output_index": index, "item": item}
    yield whole["status"], {"response": whole}


def _growth(item):
    match item:
        case {"type": "message", "content": [part]}:
            key = "text" if part["type"] == "output_text" else "refusal"
            place = {"content_index": 0}
            empty = {"text": "", "annotations": []} if key == "text" else {"refusal": ""}
            yield "content_part.added", place | {"part": part | empty}
            for token in tokens(part[key]):
                yield f"{part['type']}.delta", place | {"delta": token, "logprobs": []}
            for note in part.get("annotations", ()):
                noted = {"annotation_index": 0, "annotation": note}
                yield "output_text.annotation.added", place | noted
            yield f"{part['type']}.done", place | {key: part[key], "logprobs": []}
            yield "content_part.done", place | {"part": part}
        case {"type": "reasoning", "summary": [part]}:
            place = {"summary_index": 0}
            yield "reasoning_summary_part.added", place | {"part": part | {"text": ""}}
            for token in tokens(part["text"]):
                yield "reasoning_summary_text.delta", place | {"delta": token}
            yield "reasoning_summary_text.done", place | {"text": part["text"]}
            yield "reasoning_summary_part.done", place | {"part": part}
        case {"type": "function_call", "arguments": arguments}:
            for token in tokens(arguments):
                yield "function_call_arguments.delta", {"delta": token}
            yield "function_call_arguments.done", {"name": item["name"], "arguments": arguments}
        case {"type": "web_search_call"}:
            yield "web_search_call.searching", {}
            yield "web_search_call.completed", {}
