"""The media type that an uploaded file's bytes show."""

from contextlib import suppress

import filetype


def guessed_type(data: bytes) -> str | None:
    # Some of `filetype`'s matchers read past the end of a short file, and one recurses for each
    # frame of a Zstandard file.
    with suppress(IndexError, ValueError, RecursionError):
        found: str | None = filetype.guess_mime(data)
        return found
    return None
