import json

from actors import Decision, Message, ToolResult
from tests.support import U

FORMS = ["openai-chat", "openai-responses", "anthropic", "gemini"]
YES = Decision.approve()


def calling(form, *calls):
    """A model's messages for these calls, each of which is an id, a name and perhaps arguments."""
    calls = [(id, name, rest[0] if rest else {}) for id, name, *rest in calls]
    if form == "anthropic":
        blocks = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
        return [{"role": "assistant", "content": blocks}]
    if form == "gemini":
        parts = [{"name": n, "args": a} | ({"id": i} if i else {}) for i, n, a in calls]
        signed = [{"functionCall": part, "thoughtSignature": "c2lnbmVk"} for part in parts]
        return [{"role": "model", "parts": signed}]
    functions = [
        (i, {"name": n, "arguments": a if isinstance(a, str) else json.dumps(a)})
        for i, n, a in calls
    ]
    if form == "openai-responses":
        return [{"type": "function_call", "call_id": i, **function} for i, function in functions]
    tool_calls = [{"id": i, "type": "function", "function": function} for i, function in functions]
    return [{"role": "assistant", "content": None, "tool_calls": tool_calls}]


async def deferring(chats, cid, *ids, form="openai-chat", waiting_for="approval", **options):
    """Ask a question, to which the model calls `refund` under each id. Returns the calls' ids."""
    async with chats.turn("ann", cid, **options) as turn:
        turn.add(
            U("refund it"), *calling(form, *[(id, "refund", {"n": n}) for n, id in enumerate(ids)])
        )
        for call in turn.open_calls:
            turn.defer(call, waiting_for)
        return [call.id for call in turn.awaiting]


async def waiting_ids(chats, cid):
    return [call.id for call in await chats.awaiting("ann", cid)]


def results_in(messages):
    """Of stored messages, or of a prompt."""
    parts = [part for message in messages for part in Message.of(message).parts]
    return [part for part in parts if isinstance(part, ToolResult)]


async def told(chats, cid, form="openai-chat"):
    """The results that the model would be sent now."""
    async with chats.turn("ann", cid) as turn:
        return [result.text for result in results_in(turn.prompt(format=form))]


def chunks(*texts, calls=(), finish="stop", usage=None):
    """An OpenAI Chat stream, as dicts."""

    def chunk(delta, reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return {"object": "chat.completion.chunk", "model": "m", "choices": [choice]}

    found = [chunk({"role": "assistant"})]
    found += [chunk({"content": t} if isinstance(t, str) else t) for t in texts]
    if calls:
        [message] = calling("openai-chat", *calls)
        numbered = enumerate(message["tool_calls"])
        found += [chunk({"tool_calls": [{"index": n, **call}]}) for n, call in numbered]
    if finish:
        found.append(chunk({}, "tool_calls" if calls else finish))
    if usage:
        counts = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
        found.append({"object": "chat.completion.chunk", "choices": [], "usage": counts})
    return found


async def streaming(*texts, then=None, **options):
    for chunk in chunks(*texts, **options):
        yield chunk
    if then is not None:
        await then()
