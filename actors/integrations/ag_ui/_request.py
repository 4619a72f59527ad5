"""Reads AG-UI's `RunAgentInput`. No error quotes the request."""

from dataclasses import dataclass

from starlette.requests import Request

from actors import InvalidArgument, InvalidMessage
from actors.integrations._pages.chat import Json
from actors.integrations._pages.notes import output_of
from actors.integrations._pages.request import (
    Asked,
    Decided,
    Seen,
    Verdict,
    checked_id,
    json_object,
    text_in,
)
from actors.integrations.ag_ui._messages import answer_id_in, is_own_result, stored_call_id


@dataclass(frozen=True, repr=False)
class Run:
    thread_id: str
    id: str
    message_ids: list[str]  # the ids of all the messages that the client posted
    brings: Asked | Decided | None  # None if it only loads the thread
    last_question_id: str | None


async def read_request(request: Request) -> Run:
    body = await json_object(request)
    name, id = checked_id(body.get("threadId"), "threadId"), checked_id(body.get("runId"), "runId")
    messages, resume = _objects(body, "messages"), _objects(body, "resume")
    ids = [checked_id(message.get("id"), "a message's id") for message in messages]
    seen = [_seen(message) for message in messages if message.get("role") in ("user", "assistant")]
    questions = [index for index, message in enumerate(messages) if message.get("role") == "user"]
    since = messages[questions[-1] + 1 :] if questions else messages

    posted: Asked | Decided | None = None
    if verdicts := [*_results(since), *map(_approval, resume)]:
        answer_id = seen[-1].id if seen and seen[-1].role == "assistant" else None
        posted = Decided(name, answer_id, verdicts)
    elif questions and not since:
        posted = Asked(name, _ui_message(messages[-1]), seen[:-1], "any", key=id)
    elif since and since[-1].get("role") not in ("assistant", "tool", "reasoning", "activity"):
        raise InvalidMessage("the last message must be a user's, or a tool's result")
    return Run(name, id, ids, posted, ids[questions[-1]] if questions else None)


def _objects(body: Json, field: str) -> list[Json]:
    value = body.get(field) or []
    if not (isinstance(value, list) and all(isinstance(each, dict) for each in value)):
        raise InvalidArgument(f"{field} must be a list of objects")
    return value


def _seen(message: Json) -> Seen:
    if message["role"] == "assistant":
        return Seen(answer_id_in(message["id"]), "assistant", "")
    return Seen(message["id"], "user", _text(message))


def _text(message: Json) -> str:
    content = message.get("content")
    return content if isinstance(content, str) else text_in(content)


def _results(messages: list[Json]) -> list[Verdict]:
    """The results of front-end tools. The client also posts the server's, which are skipped."""
    verdicts = []
    for message in messages:
        if message.get("role") == "tool" and not is_own_result(message):
            id = stored_call_id(checked_id(message.get("toolCallId"), "a toolCallId"))
            if error := message.get("error"):
                verdicts.append(Verdict("error", id, error))
            else:
                verdicts.append(Verdict("output", id, output_of(_text(message))))
    return verdicts


def _approval(entry: Json) -> Verdict:
    id, payload = checked_id(entry.get("interruptId"), "an interruptId"), entry.get("payload")
    if entry.get("status") == "cancelled":
        return Verdict("deny", id, None)
    if entry.get("status") != "resolved":
        raise InvalidArgument('a status must be "resolved" or "cancelled"')
    payload = payload if isinstance(payload, dict) else {"approved": payload}
    return Verdict.on_approval(id, payload.get("approved"), payload.get("reason"))


def _ui_message(message: Json) -> Json:
    """Convert a question to the AI SDK's form, so that either protocol can show it later."""
    content = message.get("content")
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    parts = [_ui_part(part) for part in _objects({"content": content}, "content")]
    return {"id": message["id"], "parts": parts, "metadata": message.get("metadata")}


def _ui_part(part: Json) -> Json:
    match part:
        case {"type": "text"}:
            return part
        case {"source": {"type": "data", "value": str(data), "mimeType": str(label)}}:
            file = {"mediaType": label, "url": f"data:{label};base64,{data}"}
        case {"source": {"type": "url", "value": str(url)} as source}:
            likely = "image/png" if part.get("type") == "image" else "application/pdf"
            file = {"mediaType": source.get("mimeType") or likely, "url": url}
        case _:
            raise InvalidMessage("a part must be text, or have a source that is data or a url")
    metadata = part["metadata"] if isinstance(part.get("metadata"), dict) else {}
    return {"type": "file", **file, "filename": metadata.get("filename")}
