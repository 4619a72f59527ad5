"""Runs a command, and turns whatever goes wrong into one line and a status."""

import asyncio
import os
import sys
import traceback
from argparse import Namespace

from actors._cli.arguments import parse
from actors._cli.commands.copy import copy
from actors._cli.commands.export import export
from actors._cli.commands.import_ import import_
from actors._cli.commands.migrate import migrate
from actors._cli.commands.rekey import rekey
from actors._cli.commands.status import status
from actors._cli.keys import VARIABLE
from actors._cli.location import Location
from actors._cli.report import Failure
from actors._errors import ActorsError, EncryptionKeyMissing
from actors._history.log.commit import Retention
from actors._history.windows import MessageWindow, Unbounded

_INTERRUPTED = 130  # as shells report Ctrl-C


def main(arguments: list[str]) -> int:
    given = parse(arguments)
    try:
        asyncio.run(_run(given))
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("error: interrupted; it is safe to run the command again", file=sys.stderr)
        return _INTERRUPTED
    except Exception as error:
        print(f"error: {_explain(error)}", file=sys.stderr)
        _flush_or_drop_output()
        return 1
    return 0


async def _run(given: Namespace) -> None:
    if given.command == "copy":
        source, target = Location(given.source, "the source"), Location(given.target, "the target")
        return await copy(source, target, given.prune)
    store = Location(given.store)
    if given.command == "export":
        return await export(store, given.owner, given.output)
    if given.command == "import":
        window = Unbounded() if given.window is None else MessageWindow(given.window)
        retention = Retention(window, keep_transcript=True, idle_timeout=given.idle_timeout)
        return await import_(store, given.file, given.owner, given.lifetime, retention)
    return await {"status": status, "migrate": migrate, "rekey": rekey}[given.command](store)


def _explain(error: Exception) -> str:
    if isinstance(error, EncryptionKeyMissing):
        return f"{error}; put the store's keys in {VARIABLE}"
    if isinstance(error, Failure | ActorsError | ImportError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    # The text of any other error may quote a row.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"unexpected {type(error).__name__} at {frame.filename}:{frame.lineno}"


def _flush_or_drop_output() -> None:
    """Flush standard output, or discard it if that fails.

    Otherwise Python would report the closed pipe or the full disk again as it exits.
    """
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
