"""Repairs that reach every block of content, however deep it lies and whatever its form."""

from collections.abc import Callable, Iterator

from actors._history.filetypes import IMAGES
from actors._history.formats.base import Wire
from actors._history.formats.neutral import mapping, objects
from actors._history.parts import File, Part

_MAX_CACHE_MARKS = 4


def blocks_in(holder: Wire) -> Iterator[Wire]:
    """In the order that the model reads them, so each comes after the blocks that it holds."""
    for key in "content", "output", "source":
        inner = holder.get(key)
        if isinstance(inner, dict | list):
            for block in [inner] if isinstance(inner, dict) else objects(inner):
                yield from blocks_in(block)
                yield block


def limit_cache_marks(wires: list[Wire]) -> None:
    """Keep the newest of Anthropic's marks, which gateways take in Chat's form too."""
    marked = [block for wire in wires for block in blocks_in(wire) if block.get("cache_control")]
    kept, longer_follows = 0, False
    for block in reversed(marked):
        is_long = mapping(block["cache_control"]).get("ttl") == "1h"
        if kept == _MAX_CACHE_MARKS or (longer_follows and not is_long):  # long ones must be first
            del block["cache_control"]
        else:
            kept += 1
            longer_follows = is_long


def correct_file(block: Wire, file: Part, write: Callable[[Part], Wire]) -> None:
    """If `file`, which was read from `block`, is not what its label says, make the block true."""
    if not isinstance(file, File) or file._wrong_label is None:
        return
    if {file._wrong_label, file.media_type} <= IMAGES:
        relabel(block, file)
    else:  # it needs another kind of block, or else a note
        replace_block(block, write(file))


def replace_block(block: Wire, new: Wire) -> None:
    marks = {key: block[key] for key in block.keys() & {"cache_control", "prompt_cache_breakpoint"}}
    block.clear()
    block.update(new, **marks)


def relabel(block: Wire, file: File) -> None:
    """Change only the label, wherever this form keeps it, so that the block's settings stay."""
    for key, value in block.items():
        if key in ("media_type", "mime_type", "mimeType"):
            block[key] = file.media_type
        elif key in ("url", "image_url") and isinstance(value, str):
            block[key] = file.as_url()
        elif isinstance(value, dict):
            relabel(value, file)
