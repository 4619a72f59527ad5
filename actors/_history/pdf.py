"""Counts the pages of a PDF that anyone may have uploaded.

This runs on the event loop, so the work is bounded. Only the file's index and its declared count
are read, never a page. A file that is broken, locked or too tangled is judged by its size.
"""

import io
import logging
import sys
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

_BYTES_PER_PAGE = 20_000  # a guess, for a file that cannot be read
_MAX_READS = 300_000  # pypdf makes about one for each object in the index
_MAX_OBJECTS = 100_000
_MAX_BYTES = 1_000_000  # the most to read, and to decompress from any one stream

_is_counting = ContextVar("is_counting", default=False)


def count_pages(data: bytes) -> int:
    """Count or estimate a PDF's pages. Returns at least 1, never raises, and logs nothing."""
    if b"%PDF-" not in data[:1024]:
        return 1
    token = _is_counting.set(True)
    try:
        with suppress(Exception, _TooTangled):  # a broken file can make pypdf raise anything
            pages = _declared_pages(data)
            if 0 < pages < len(data):
                return pages
    finally:
        _is_counting.reset(token)
    return 1 + len(data) // _BYTES_PER_PAGE


def _declared_pages(data: bytes) -> int:
    import pypdf  # pypdf is slow to import, and most programs never count a PDF

    _silence_pypdf()
    with pypdf.apply_configuration(
        zlib_maximum_output_length=_MAX_BYTES,
        stream_decoding_work_maximum_length=_MAX_BYTES,
    ):
        reader = pypdf.PdfReader(
            _RationedFile(data),
            xref_stream_maximum_entries=_MAX_OBJECTS,
            xref_rebuild_maximum_entries=_MAX_OBJECTS,
        )
        root: Any = reader.root_object
        return int(root["/Pages"]["/Count"])


@cache
def _silence_pypdf() -> None:
    """Drop pypdf's warnings during a count, since they quote the file.

    The application's own use of pypdf still logs them.
    """
    # Each module has its own logger, and a filter on their parent would not apply to them.
    for name in list(sys.modules):
        if name.startswith("pypdf."):
            logging.getLogger(name).addFilter(lambda _: not _is_counting.get())


class _TooTangled(BaseException):
    """Not an `Exception`, since pypdf catches those and tries again in another way."""


class _RationedFile(io.BytesIO):
    """A file that limits reads. Unlike a time limit, that always gives a PDF the same count."""

    _reads = 0
    _bytes = 0

    def read(self, size: int | None = -1, /) -> bytes:
        found = super().read(size)
        self._reads += 1
        self._bytes += len(found)  # pypdf reads the whole file to repair a broken index
        if self._reads > _MAX_READS or self._bytes > _MAX_BYTES:
            raise _TooTangled
        return found
