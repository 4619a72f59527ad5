"""Puts the events that a turn publishes by itself into the AI SDK's chunks."""

from typing import Any

from actors.integrations.ai_sdk._chunks import Chunk
from actors.integrations.ai_sdk._ui_messages import output_of


class Translator:
    def __init__(self) -> None:
        self._calls: set[str] = set()  # the client refuses anything about a call that it lacks
        self._sources = 0

    def chunks_for(self, event: Any) -> list[Chunk]:
        """A chunk that the answer yielded passes as it is."""
        match event:
            case {"type": "model.start"}:
                return [{"type": "start-step"}]
            case {"type": "model.source", "url": str(url), "title": title}:
                self._sources += 1
                source = {"type": "source-url", "sourceId": str(self._sources), "url": url}
                return [source | {"title": title} if title else source]
            case {"type": "model.file", "url": url, "media_type": media_type}:
                return [{"type": "file", "url": url, "mediaType": media_type}]
            case {"type": "tool.call" | "tool.waiting" | "tool.approved", "id": str()}:
                return self._call(event)
            case {"type": "tool.result", "id": str()}:
                return [*self._call(event), _result(event)]
            case {"type": str(kind)} if "." not in kind or kind.startswith("data-"):
                return [event]
        return []

    def _call(self, event: Chunk) -> list[Chunk]:
        if event["id"] in self._calls:
            return []
        self._calls.add(event["id"])
        call = {"toolCallId": event["id"], "toolName": event["name"] or "unknown"}
        # The server sees to it, so the page must not try to run it.
        rest = {"input": event.get("arguments", {}), "providerExecuted": True}
        return [{"type": "tool-input-available", **call, **rest}]


def _result(event: Chunk) -> Chunk:
    id, output = event["id"], event["output"] or ""
    if event["outcome"] != "succeeded":
        return {"type": "tool-output-error", "toolCallId": id, "errorText": output}
    return {"type": "tool-output-available", "toolCallId": id, "output": output_of(output)}
