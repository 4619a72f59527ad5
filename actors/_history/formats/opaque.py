"""JSON in a framework's own form. It is never repaired, only read for its text and its cost."""

from actors._history.formats.base import Format, Wire, kind, parts, text_of
from actors._history.formats.neutral import NO_CONTENT, Part, Text


class Opaque(Format):
    name = "opaque"
    media = frozenset(
        {"audio", "audio_url", "file", "image", "media", "video", "video_url"}  # LangChain's
        | {"audio-url", "binary", "document-url", "image-url", "uploaded-file", "video-url"}
    )
    unsent = frozenset(
        {"artifact", "instructions", "metadata", "response_metadata", "usage", "usage_metadata"}
    )

    def text(self, wire: Wire) -> str:
        if not isinstance(wire.get("parts"), list):
            return super().text(wire)
        return "".join(
            text_of(piece.get("content"))
            for piece in _pieces(wire)
            if piece.get("part_kind") != "thinking"
        )

    def is_summary(self, wire: Wire) -> bool:
        return any(piece.get("part_kind") == "compaction" for piece in _pieces(wire))

    def results(self, wire: Wire) -> list[Wire]:
        if isinstance(wire.get("parts"), list):
            return [piece for piece in _pieces(wire) if piece.get("part_kind") == "tool-return"]
        blocks = [block for block in parts(wire) if kind(block) == "tool_result"]
        return blocks or ([wire] if "content" in wire else [])

    def read(self, wire: Wire) -> list[Part]:
        text = self.text(wire)
        return [Text(text) if text.strip() else NO_CONTENT]


def _pieces(wire: Wire) -> list[Wire]:
    pieces = wire.get("parts")  # Pydantic AI's word for content
    return [p for p in pieces if isinstance(p, dict)] if isinstance(pieces, list) else []
