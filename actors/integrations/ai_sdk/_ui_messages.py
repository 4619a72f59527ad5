"""UI messages. An answer's is built from its chunks just as the client builds it from a stream."""

from typing import Any

from actors.integrations._pages.chat import ASKED, Json, PageMessage, notes_on
from actors.integrations._pages.chunks import Chunk
from actors.integrations._pages.loading import Retold, metadata_of
from actors.integrations._pages.questions import ui_parts
from actors.integrations._pages.visibility import Visibility

_STATES = {
    "tool-input-start": "input-streaming",
    "tool-input-available": "input-available",
    "tool-output-available": "output-available",
    "tool-output-error": "output-error",
}


def question_message(question: PageMessage, show: Visibility, files_at: str | None) -> Json:
    posted = notes_on(question.first, ASKED).get("metadata")
    message = {"id": question.id, "role": "user", "parts": ui_parts(question.first, files_at)}
    return _with_metadata(message, posted, metadata_of(question, show))


def answer_message(answer: PageMessage, told: Retold, show: Visibility) -> Json | None:
    """Build an answer's UI message. Returns None if the answer has nothing to show."""
    builder = _Builder()
    for chunk in told.chunks:
        builder.add(chunk)
    # Version 6 of the client has no chunk that carries a decision, so it is set directly.
    for id, approval in told.narrator.approvals.items():
        builder.calls[id]["approval"] = approval
    message = {"id": answer.id, "role": "assistant", "parts": builder.parts}
    metadata = metadata_of(answer, show)
    return _with_metadata(message, builder.metadata, metadata) if builder.parts else None


class _Builder:
    def __init__(self) -> None:
        self.parts: list[Json] = []
        self.metadata: Any = None
        self.calls: dict[str, Json] = {}  # the latest part with each id
        self._in_this_step: set[str] = set()
        self._open: dict[tuple[str, str], Json] = {}

    def add(self, chunk: Chunk) -> None:
        kind = chunk["type"]
        if kind == "start-step":
            self.parts.append({"type": "step-start"})
            self._in_this_step.clear()
        elif kind == "message-metadata":
            self.metadata = _merged(self.metadata, chunk["messageMetadata"])
        elif kind.startswith(("text-", "reasoning-")):
            self._add_text(chunk, *kind.split("-"))
        elif kind.startswith("tool-"):
            self._add_to_call(kind, chunk)
        elif kind.startswith("data-") and (same := self._data_part_like(chunk)):
            same["data"] = chunk["data"]
        elif kind != "finish-step":
            self.parts.append(dict(chunk))

    def _data_part_like(self, chunk: Chunk) -> Json | None:
        key = chunk["type"], chunk.get("id")
        return next((p for p in self.parts if "id" in p and (p["type"], p["id"]) == key), None)

    def _add_text(self, chunk: Chunk, kind: str, stage: str) -> None:
        key = kind, chunk["id"]
        if stage == "start":
            id = {"id": chunk["id"]} if kind == "reasoning" else {}
            self._open[key] = {"type": kind, **id, "text": "", "state": "done"}
            self.parts.append(self._open[key])
        self._open[key]["text"] += chunk.get("delta", "")
        self._open[key] |= _fields(chunk, "providerMetadata")

    def _add_to_call(self, kind: str, chunk: Chunk) -> None:
        id, is_input = chunk["toolCallId"], kind.startswith("tool-input-")
        if is_input and id not in self._in_this_step:
            self._in_this_step.add(id)
            self.calls[id] = {}
            self.parts.append(self.calls[id])
        part = self.calls[id]
        if kind == "tool-approval-request":
            approval = {"id": chunk["approvalId"]} | _fields(chunk, "signature")
            part.update(state="approval-requested", approval=approval)
            return
        if kind == "tool-output-denied":
            part["state"] = "output-denied"
            return

        if is_input and chunk.get("dynamic"):
            part.update(type="dynamic-tool", toolName=chunk["toolName"])
        elif is_input:
            part["type"] = f"tool-{chunk['toolName']}"
        for outdated in ("output", "errorText", "preliminary"):
            part.pop(outdated, None)
        part.update(toolCallId=id, state=_STATES[kind])
        part |= _fields(chunk, "input", "output", "errorText", "preliminary")
        part |= _fields(chunk, "title", "toolMetadata", "providerExecuted")
        if "providerMetadata" in chunk:
            field = "callProviderMetadata" if is_input else "resultProviderMetadata"
            part[field] = chunk["providerMetadata"]


def _fields(chunk: Chunk, *names: str) -> Json:
    return {name: chunk[name] for name in names if name in chunk}


def _with_metadata(message: Json, own: Any, servers: Json) -> Json:
    metadata = _merged(own, servers) if servers else own
    return message if metadata is None else message | {"metadata": metadata}


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}
