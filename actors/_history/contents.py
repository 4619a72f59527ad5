"""Sorts a message's parts by how their tokens are counted: as text, as files, or by length.

Text, files, calls and results are taken from the parts, so a tool's own JSON is counted as the text
that is sent, whatever it looks like. A provider's built-in tools and unknown blocks hold more than
their parts show. Those are counted as JSON, less any media and sealed text in it, because guessing
too high is the safe mistake.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from actors._history.filetypes import UNKNOWN, is_text
from actors._history.formats import FORMATS
from actors._history.formats.base import Wire, kind
from actors._history.formats.neutral import inline_file, linked_file, mapping, string
from actors._history.jsontext import dumps
from actors._history.parts import Data, File, Part, Reasoning, Source, Text, ToolCall, ToolResult

# Frameworks carry providers' blocks inside their own messages, so every format's names apply.
_MEDIA = frozenset().union(*(form.media for form in FORMATS.values()))
_MIME_TYPES = {"mime_type", "mimeType"}
_BYTES = ("base64", "data", "file_data", "result", "url", "image_url", "audio_url", "video_url")
_PAYLOADS = {*_BYTES, "file", "file_id", "file_url", "input_audio", "source", "video_id"}
_TEXT = {"text", "content", "output"}
_SEALED = {"encrypted_content", "encrypted_stdout"}
_SEALED_DATA = {"redacted_thinking", "reasoning.encrypted"}
_UNSEEN = (
    {"cache_control", "encrypted_index", "logprobs", "fingerprint"}
    | {"signature", "thought_signature", "thoughtSignature"}
    | {"__gemini_function_call_thought_signatures__"}  # where LangChain keeps them
)


@dataclass(repr=False)
class Contents:
    """Everything that the model reads in a list of parts, sorted by how it is counted."""

    texts: list[str] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    sealed: int = 0  # the number of encrypted characters, which only the provider can read

    def add(self, parts: Iterable[Part]) -> None:
        for part in parts:
            if part._whole is not None:
                self._add_json(part._whole)
            elif isinstance(part, Text | Reasoning):
                self._add_texts(part.text)
            elif isinstance(part, ToolCall):
                self._add_texts(part.id, part.name, dumps(part.arguments))
            elif isinstance(part, ToolResult):
                self._add_texts(part.call_id, part.name)
                self.add(part.content)
            elif isinstance(part, File):
                self._add_file(part)
            elif isinstance(part, Source):
                self._add_texts(part.url, part.title)
            elif isinstance(part, Data):
                self._add_json(part.value)

    def _add_texts(self, *texts: str | None) -> None:
        self.texts += filter(None, map(string, texts))

    def _add_file(self, file: File) -> None:
        if is_text(file.media_type) and (data := file.data) is not None:
            with suppress(UnicodeDecodeError):
                self._add_texts(data.decode())
                return
        self.files.append(file)

    def _add_json(self, value: object) -> None:
        if rest := self._readable(value):
            self._add_texts(dumps(rest))

    def _readable(self, value: Any) -> Any:
        """Return `value` without its media and encrypted text, and add those to the totals."""
        if isinstance(value, list):
            return [self._readable(item) for item in value]
        if not isinstance(value, dict):
            return value
        if file := _as_media(value):
            self._add_file(file)
            return None
        rest = {}
        for key, item in value.items():
            if key in _SEALED or (key == "data" and kind(value) in _SEALED_DATA):
                self.sealed += len(string(item))
            elif key not in _TEXT and _is_data_url(item):
                self._add_file(linked_file(item, UNKNOWN))
            elif key not in _UNSEEN:
                rest[key] = self._readable(item)
        return rest


def _as_media(block: Wire) -> File | None:
    """Read `block` as a file in any provider's or framework's form. Returns None if it is not."""
    if block.get("file_type") in ("image", "pdf") and kind(block).endswith("_view_result"):
        # Anthropic's text editor tool has viewed an image or a PDF.
        return inline_file(UNKNOWN, block.get("content"))
    if kind(block) == "text" or any(block.get(key) is not None for key in _TEXT):
        return None
    source = mapping(block.get("source"))  # Anthropic's and Bedrock's documents have this
    if kind(source) in ("base64", "file", "url") or "bytes" in source:
        return inline_file(UNKNOWN, source.get("data") or source.get("bytes"))
    is_named = (kind(block) or str(block.get("kind"))) in _MEDIA or block.keys() & _MIME_TYPES
    if not (is_named and block.keys() & _PAYLOADS) and not block.keys() & {"file_uri", "fileUri"}:
        return None
    payload = next((block[key] for key in _BYTES if string(block.get(key))), "")
    label = string(block.get("mime_type")) or UNKNOWN
    return linked_file(payload, label) if ":" in payload[:10] else inline_file(label, payload)


def _is_data_url(value: object) -> bool:
    return isinstance(value, str) and value.startswith("data:") and ";base64," in value[:100]
