"""Opens the file for `import`, and splits it into lines of a bounded length."""

import gzip
import io
import json
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from actors._cli.report import Failure

# A line is stored by one statement, and PostgreSQL takes none of over 1 GB.
LONGEST_LINE = 512 * 2**20
_GZIP = b"\x1f\x8b"


@contextmanager
def rereadable(path: Path | None) -> Iterator[IO[str]]:
    """Open the file, or standard input, so that it can be read twice. A pipe is copied to disk."""
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer if path is None else stack.enter_context(path.open("rb"))
        if file.isatty():
            raise Failure("name a file to import, or pipe one in")
        if not file.seekable():
            pipe, file = file, stack.enter_context(TemporaryFile())
            shutil.copyfileobj(pipe, file)
            file.seek(0)
        try:
            if file.peek(2).startswith(_GZIP):
                file = gzip.open(file)  # noqa: SIM115
            # Bytes that are not UTF-8 get through for now, so that their line can be named.
            yield io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), "surrogateescape")
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise Failure("the gzipped file is damaged, or was cut short") from None


def numbered_lines(file: IO[str]) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, with its number, from the start of the file."""
    file.seek(0)
    for number in count(1):
        try:
            text = file.readline(LONGEST_LINE + 1)
        except UnicodeError:
            raise Failure("the file is damaged, or mixes encodings; save it as UTF-8") from None
        if not text:
            return
        if len(text) > LONGEST_LINE:
            raise Failure(
                f"line {number}: it is longer than {LONGEST_LINE // 2**20} MiB; "
                "move so large a conversation with copy, or with Supervisor.restore"
            )
        text = text.removeprefix("\ufeff")  # files that were joined each bring their own BOM
        if text and not text.isspace():
            yield number, text
