"""A file's media type: by its bytes where they tell, and otherwise by its name."""

import mimetypes
import posixpath
from contextlib import suppress
from functools import cache

import filetype

PDF = "application/pdf"
# Every provider accepts these image types.
IMAGES = frozenset({"image/gif", "image/jpeg", "image/png", "image/webp"})
UNKNOWN = "application/octet-stream"
HEAD = 8192  # `media_type_of` reads no more bytes than these

_CLIPS = {"audio/mp3", "audio/mpeg", "audio/wav"}
_USUAL_SPELLING = {"audio/x-wav": "audio/wav", "image/apng": "image/png"}
_OFFICE = "application/vnd.openxmlformats-officedocument"
# Python's own table gains these only in later versions, and every worker must agree.
_BY_EXTENSION = {
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".md": "text/markdown",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".webp": "image/webp",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
}


def media_type_of(data: bytes) -> str | None:
    """The type that a file's first bytes show. None for text, HTML and SVG, which have no mark."""
    # `filetype` raises these for some short or odd files.
    with suppress(IndexError, ValueError, RecursionError):
        found: str | None = filetype.guess_mime(data[:HEAD])
        return found and _USUAL_SPELLING.get(found, found)
    return None


def true_type(label: str, head: bytes) -> str:
    """Return `label`, unless the first bytes show that a provider would refuse the file under it.

    The bytes are not always right: text may start as a bitmap does, a spreadsheet is also a ZIP
    file, and the same container can hold either sound or video.
    """
    found = None if is_text(label) else media_type_of(head)
    if found is None:
        return label
    if found in _CLIPS and label in _CLIPS:
        return label if (found == "audio/wav") == (label == "audio/wav") else found
    return found if {found, label} & {*IMAGES, PDF} else label


def is_text(media_type: str) -> bool:
    group, _, name = media_type.partition("/")
    return group == "text" or (
        group == "application" and name in ("javascript", "json", "xml", "yaml")
    )


def type_by_name(name: str) -> str | None:
    """The media type for a name's extension: `UNKNOWN` if unlisted, or None without one."""
    extension = posixpath.splitext(name)[1].lower()
    if not any(map(str.isalpha, extension[:2])):  # as in "report-1.2" or "2401.01234v2"
        return None
    return _extensions().get(extension, UNKNOWN)


@cache
def _extensions() -> dict[str, str]:
    # A new `MimeTypes` object holds only what Python ships with, whatever this machine has
    # installed.
    _, standard = mimetypes.MimeTypes().types_map
    return standard | _BY_EXTENSION
