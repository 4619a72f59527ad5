"""Converts chunks to AG-UI's events, and tracks the messages that a client builds from them.

AG-UI has many messages where the AI SDK has one message with many parts. The first assistant
message has the answer's id, and each other message has that id and a suffix. Sources, files and
data are activity messages, whose `activityType` is the chunk's type.
"""

import json
from itertools import count

from actors.integrations._pages.chat import ASKED, Json, PageMessage, notes_on
from actors.integrations._pages.chunks import Chunk
from actors.integrations._pages.questions import is_data, ui_parts

_SUFFIX = "~"
_AGAIN = "~again-"  # Appended, with a number, to a call's id that the thread has used before.


def answer_id_in(message_id: str) -> str:
    return message_id.partition(_SUFFIX)[0]


def stored_call_id(call_id: str) -> str:
    return call_id.partition(_AGAIN)[0]


def is_own_result(message: Json) -> bool:
    return f"{_SUFFIX}result-" in message["id"]


def question_message(question: PageMessage) -> Json:
    parts = [_input_part(part) for part in ui_parts(question.first) if not is_data(part)]
    content = parts[0]["text"] if len(parts) == 1 and parts[0]["type"] == "text" else parts
    message = {"id": question.id, "role": "user", "content": content}
    metadata = notes_on(question.first, ASKED).get("metadata")
    return message | ({"metadata": metadata} if isinstance(metadata, dict) else {})


def _input_part(part: Json) -> Json:
    if part["type"] == "text":
        return part
    label, url = part["mediaType"], part["url"]
    kind, value = ("data", url.partition(",")[2]) if url.startswith("data:") else ("url", url)
    group = label.partition("/")[0]
    file = {
        "type": group if group in ("image", "audio", "video") else "document",
        "source": {"type": kind, "value": value, "mimeType": label},
    }
    return file | ({"metadata": {"filename": part["filename"]}} if "filename" in part else {})


class Writer:
    """Writes one answer's events. `messages` is what a client has after applying them.

    A client finds a call by its id anywhere in the thread, so no id may repeat there. `call_ids`
    has the ids that earlier answers used, and this answer's are added to it.
    """

    def __init__(self, answer_id: str, call_ids: set[str]) -> None:
        self.messages: list[Json] = []
        self._answer_id, self._numbers = answer_id, count(1)
        self._has_used_the_id = False
        self._open: dict[tuple[str, str], Json] = {}  # by the kind and the id of a chunk's part
        self._caller: Json | None = None  # the message that the next call goes in
        # The message that holds each unanswered call, by the call's id.
        self._unanswered: dict[str, Json] = {}
        self._activities: dict[tuple[str, str], Json] = {}
        self._taken_ids = call_ids
        self._ids: dict[str, str] = {}  # each call's id on the page, by its id in the chunks

    def call_id(self, id_in_chunks: str) -> str:
        return self._ids.get(id_in_chunks, id_in_chunks)

    def events(self, chunks: list[Chunk]) -> list[Json]:
        return [event for chunk in chunks for event in self._events(chunk["type"], chunk)]

    def _events(self, kind: str, chunk: Chunk) -> list[Json]:
        if kind == "start-step":
            self._caller = None
        elif kind.startswith(("text-", "reasoning-")):
            return self._text(chunk, *kind.split("-"))
        elif kind == "tool-input-available":
            return self._call(chunk)
        elif kind.startswith("tool-output-") and not chunk.get("preliminary"):
            return self._result(kind, chunk)
        elif chunk.get("transient") or kind == "message-metadata":
            value = chunk["data" if "data" in chunk else "messageMetadata"]
            return [{"type": "CUSTOM", "name": kind, "value": value}]
        elif kind == "file" or kind.startswith(("source-", "data-")):
            return self._activity(kind, chunk)
        return []

    def _new(self, role: str, **fields: object) -> Json:
        id = f"{self._answer_id}{_SUFFIX}{next(self._numbers)}"
        if role == "assistant" and not self._has_used_the_id:
            id, self._has_used_the_id = self._answer_id, True
        self.messages.append({"id": id, "role": role, **fields})
        if role != "activity":
            self._caller = self.messages[-1] if role == "assistant" else None
        return self.messages[-1]

    def _text(self, chunk: Chunk, kind: str, stage: str) -> list[Json]:
        key, role = (kind, chunk["id"]), "assistant" if kind == "text" else "reasoning"
        if stage == "start":
            self._open[key] = self._new(role, content="")
        message, prefix = self._open[key], f"{kind.upper()}_MESSAGE"
        id = {"messageId": message["id"]}
        if stage == "delta":
            message["content"] += chunk["delta"]
            content = {"type": f"{prefix}_CONTENT", **id, "delta": chunk["delta"]}
            return [content] if chunk["delta"] else []
        span = [{"type": f"REASONING_{stage.upper()}", **id}] if kind == "reasoning" else []
        if stage == "start":
            return [*span, {"type": f"{prefix}_START", **id, "role": role}]
        return [{"type": f"{prefix}_END", **id}, *span]

    def _call(self, chunk: Chunk) -> list[Json]:
        own, name, arguments = chunk["toolCallId"], chunk["toolName"], _as_json(chunk["input"])
        # The narrator repeats a call that waits, but it must be sent only once.
        if own in self._unanswered:
            return []
        taken = self._taken_ids
        self._ids[own] = f"{own}{_AGAIN}{len(taken)}" if own in taken else own
        taken.add(self._ids[own])
        message = self._unanswered[own] = self._caller or self._new("assistant")
        function = {"name": name, "arguments": arguments}
        call = {"id": self._ids[own], "type": "function", "function": function}
        message.setdefault("toolCalls", []).append(call)
        id = {"toolCallId": call["id"]}
        return [
            {
                "type": "TOOL_CALL_START",
                **id,
                "toolCallName": name,
                "parentMessageId": message["id"],
            },
            {"type": "TOOL_CALL_ARGS", **id, "delta": arguments},
            {"type": "TOOL_CALL_END", **id},
        ]

    def _result(self, kind: str, chunk: Chunk) -> list[Json]:
        if (caller := self._unanswered.pop(chunk["toolCallId"], None)) is None:
            return []
        call_id, output = self._ids[chunk["toolCallId"]], chunk.get("output")
        fields: Json = {"toolCallId": call_id, "role": "tool"}
        if kind == "tool-output-available":
            fields["content"] = output if isinstance(output, str) else _as_json(output)
        else:  # the event has no field for an error
            fields["content"] = chunk.get("errorText", "The user denied this tool call.")
            fields["metadata"] = {"outcome": "failed" if "errorText" in chunk else "denied"}
        id = f"{self._answer_id}{_SUFFIX}result-{call_id}"

        place = self.messages.index(caller) + 1  # where the client puts it
        while place < len(self.messages) and self.messages[place]["role"] in ("tool", "activity"):
            place += 1
        self.messages.insert(place, {"id": id, **fields})
        self._caller = None if self._caller is caller else self._caller
        return [{"type": "TOOL_CALL_RESULT", "messageId": id, **fields}]

    def _activity(self, kind: str, chunk: Chunk) -> list[Json]:
        content = {k: v for k, v in chunk.items() if k not in ("type", "transient")}
        message = self._activities.get((kind, chunk["id"])) if "id" in chunk else None
        message = message or self._new("activity", activityType=kind)
        message["content"] = content
        if "id" in chunk:
            self._activities[kind, chunk["id"]] = message
        event = {"type": "ACTIVITY_SNAPSHOT", "messageId": message["id"], "activityType": kind}
        return [event | {"content": content}]


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
