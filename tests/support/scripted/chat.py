"""An answer as OpenAI's Chat Completions gives it, with DeepSeek's field for thinking."""

from tests.support.scripted import answers
from tests.support.scripted.answers import Call, Refuse, Say, Think, tokens

ERROR = {"error": {"type": "server_error", "code": None, "message": answers.PRIVATE}}


def response(answer):
    def joined(kind):
        return "".join(piece.text for piece in answer.all(kind)) or None

    message = {"role": "assistant", "content": joined(Say), "refusal": joined(Refuse)}
    if answer.all(Think):
        message["reasoning_content"] = joined(Think)
    if cited := [_citation(say) for say in answer.all(Say) if say.cites]:
        message["annotations"] = cited
    if answer.all(Call):
        message["tool_calls"] = [_call(call) for call in answer.all(Call)]
    reason = answer.reason(stop="stop", length="length", calls="tool_calls", refusal="stop")
    return {
        "id": f"chatcmpl-{answer.serial}",
        "object": "chat.completion",
        "created": 1,
        "model": answers.MODEL,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": answers.INPUT,
            "completion_tokens": answers.OUTPUT,
            "total_tokens": answers.INPUT + answers.OUTPUT,
            "prompt_tokens_details": {"cached_tokens": answers.CACHED},
            "completion_tokens_details": {"reasoning_tokens": answers.THINKING},
        },
    }


def events(answer):
    def chunk(delta, reason=None):
        choices = [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}]
        return whole | {"object": "chat.completion.chunk", "choices": choices, "usage": None}

    whole = response(answer)
    [choice] = whole["choices"]
    message = choice["message"]
    yield chunk({"role": "assistant", "content": message["content"] and "", "refusal": None})
    for name in "reasoning_content", "content", "refusal":
        for token in tokens(message.get(name) or ""):
            yield chunk({name: token})
    if "annotations" in message:
        yield chunk({"annotations": message["annotations"]})
    for index, call in enumerate(message.get("tool_calls", ())):
        opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
        yield chunk({"tool_calls": [opening]})
        for token in tokens(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": token}}]})
    yield chunk({}, choice["finish_reason"])
    yield chunk({}) | {"choices": [], "usage": whole["usage"]}


def _citation(say):
    cited = {"url": say.cites, "title": "A page", "start_index": 0, "end_index": len(say.text)}
    return {"type": "url_citation", "url_citation": cited}


def _call(call):
    function = {"name": call.name, "arguments": call.json}
    return {"id": call.id, "type": "function", "function": function}
