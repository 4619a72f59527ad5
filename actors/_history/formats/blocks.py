"""Repairs that reach every block of content, however deep it lies and whatever its form."""

from collections.abc import Callable, Iterator

from actors._history.filetypes import IMAGES
from actors._history.formats.base import Wire
from actors._history.formats.neutral import mapping, objects
from actors._history.parts import File, Part

_MAX_CACHE_MARKS = 4


def blocks_in(holder: Wire) -> Iterator[Wire]:
    """Yield every nested block in the order that the model reads them: children before parents."""
    for key in "content", "output", "source":
        inner = holder.get(key)
        if isinstance(inner, dict | list):
            for block in [inner] if isinstance(inner, dict) else objects(inner):
                yield from blocks_in(block)
                yield block


def limit_cache_marks(wires: list[Wire]) -> None:
    """Keep only the newest `cache_control` marks that Anthropic allows.

    Gateways accept these marks in Chat's format too.
    """
    marked = [block for wire in wires for block in blocks_in(wire) if block.get("cache_control")]
    kept, longer_follows = 0, False
    for block in reversed(marked):
        is_long = mapping(block["cache_control"]).get("ttl") == "1h"
        # Anthropic requires one-hour marks to come before shorter ones.
        if kept == _MAX_CACHE_MARKS or (longer_follows and not is_long):
            del block["cache_control"]
        else:
            kept += 1
            longer_follows = is_long


def correct_file(block: Wire, file: Part, write: Callable[[Part], Wire]) -> None:
    """Correct `block` if the bytes of `file`, which was read from it, contradict its media type."""
    if not isinstance(file, File) or file._wrong_label is None:
        return
    if {file._wrong_label, file.media_type} <= IMAGES:
        relabel(block, file)
    else:  # The file needs another kind of block, or a note if the format cannot send it.
        replace_block(block, write(file))


def replace_block(block: Wire, new: Wire) -> None:
    marks = {key: block[key] for key in block.keys() & {"cache_control", "prompt_cache_breakpoint"}}
    block.clear()
    block.update(new, **marks)


def relabel(block: Wire, file: File) -> None:
    """Change only the media type, wherever the block keeps it, so that its other settings stay."""
    for key, value in block.items():
        if key in ("media_type", "mime_type", "mimeType"):
            block[key] = file.media_type
        elif key in ("url", "image_url") and isinstance(value, str):
            block[key] = file.as_url()
        elif isinstance(value, dict):
            relabel(value, file)
