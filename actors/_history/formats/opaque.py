"""JSON in a framework's own form. It is never repaired, only read for its text and its cost."""

from actors._history.formats.base import Format, Wire, text_of


class Opaque(Format):
    name = "opaque"
    media = frozenset({"audio", "binary", "file", "image", "image_url", "input_audio", "video"})
    unsent = frozenset(
        {"artifact", "instructions", "metadata", "response_metadata", "usage", "usage_metadata"}
    )

    def text(self, wire: Wire) -> str:
        pieces = wire.get("parts")  # Pydantic AI's word for content
        if not isinstance(pieces, list):
            return super().text(wire)
        return "".join(
            text_of(piece.get("content"))
            for piece in pieces
            if isinstance(piece, dict) and piece.get("part_kind") != "thinking"
        )
