"""The commands' arguments, and their help."""

import argparse
import re
from pathlib import Path
from typing import NoReturn

from actors._cli.keys import VARIABLE
from actors._cli.location import may_hold_a_password
from actors._durations import NEVER, SECOND

_OVERVIEW = f"""\
Looks after a conversation-actors store. Each command is safe beside running
workers, and can be interrupted and run again.

A store is a SQLite file's path, or a URL such as postgresql://user@host/database.
PGPASSWORD or ~/.pgpass keeps a password out of the URL. Encryption keys come from
{VARIABLE}, in base64, newest first and separated by commas or lines.
"""
_STATUS = """\
Shows the format, the size, counts, live workers and running turns.
It changes nothing, and needs no key.
"""
_MIGRATE = """\
Creates the tables, or upgrades them from an earlier format, in one transaction.
It needs no key. On PostgreSQL, run it as the role that is to own the tables.

Back up first: workers of an earlier release cannot use an upgraded store.
"""
_EXPORT = f"""\
Writes JSON Lines: one conversation a line, as Supervisor.export gives it, with
its "owner". The result is plain text. An encrypted store needs its keys in
{VARIABLE}.

A damaged conversation is named and left out, and the status is then 1.
Ids and deadlines are not exported; to keep them, use copy.
"""
_IMPORT = f"""\
Reads JSON Lines as export writes them, gzipped or not. The least a line needs is

  {{"owner": "ann", "messages": [{{"message": {{"role": "user", "content": "Hi"}}}}]}}

Every line is checked before any is stored. One that was imported before, or that
the store still has, is skipped. The store is created if it does not exist, and
the first key in {VARIABLE} encrypts. No cap applies.

If the store's conversations expire, say when these do. Otherwise they never do.
"""
_COPY = f"""\
Copies every conversation with its id, name, times, keys and place in the listing.
The target is created if it does not exist. With keys in {VARIABLE},
all is encrypted under the first. With none, values go as they are, which is
refused if the target is under other keys.

A later run brings over what has changed or been deleted, and never overwrites
what has changed in the target. So to move: copy while the workers run, stop
them, copy again, and start them on the target.
"""
_REKEY = f"""\
Encrypts everything under the first key in {VARIABLE}, plain values
too. The other keys there are used to read.

First give every worker the new key, and then put it first on every worker.
Once rekey has ended with status 0, the store needs no other key.
"""
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Report the error in one line, without the argument, which may hold a key or password."""
        quoting = r"(unrecognized arguments|invalid choice|ambiguous option|explicit argument).*"
        message = re.sub(quoting, r"\1", message, flags=re.DOTALL)
        self.exit(2, f"error: {message}; see {self.prog} --help\n")


def parse(arguments: list[str]) -> argparse.Namespace:
    as_written = argparse.RawDescriptionHelpFormatter
    parser = _Parser("python -m actors", description=_OVERVIEW, formatter_class=as_written)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, text: str, *stores: str) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name, help=summary, description=text, formatter_class=as_written
        )
        for store in stores or ["store"]:
            added.add_argument(
                store, metavar=store.upper(), help="a SQLite path or a PostgreSQL URL"
            )
        return added

    command("status", "show what a store holds, and who is using it", _STATUS)
    command("migrate", "create or upgrade the tables", _MIGRATE)

    add = command("export", "write conversations as JSON Lines", _EXPORT).add_argument
    add("--owner", help="only this owner's (default: everyone's)")
    add("-o", "--output", type=_file, metavar="FILE", help="(default: standard output)")

    add = command("import", "read conversations from JSON Lines", _IMPORT).add_argument
    add("file", nargs="?", type=_file, metavar="FILE", help="(default: standard input)")
    add("--owner", help="only this owner's lines, and those with no owner (default: everyone's)")
    for option, meaning in ("--lifetime", "from now"), ("--idle-timeout", "without a turn"):
        text = f"expire them after this long {meaning}, such as 30d, 12h or never"
        add(option, type=_duration, metavar="TIME", help=text)
    text = "remember at most N messages, and keep the rest in the transcript (default: no limit)"
    add("--window", type=_count, metavar="N", help=text)

    add = command("copy", "copy one store into another", _COPY, "source", "target").add_argument
    text = "also delete the copies that came from other sources, if SOURCE does not have them"
    add("--prune", action="store_true", help=text)

    command("rekey", "encrypt everything under the newest key", _REKEY)
    return parser.parse_args(arguments)


def _file(text: str) -> Path | None:
    if may_hold_a_password(text):  # an error about the file would quote it
        raise argparse.ArgumentTypeError("it must be a file's path, not a URL")
    return None if text == "-" else Path(text)


def _duration(text: str) -> int:
    if text == "never":
        return NEVER
    if not re.fullmatch(r"[1-9][0-9]{0,17}[smhd]", text):
        raise argparse.ArgumentTypeError("it must be a whole number and s, m, h or d, such as 30d")
    return int(text[:-1]) * _UNITS[text[-1]] * SECOND


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,17}", text):
        raise argparse.ArgumentTypeError("it must be a whole number, from 1")
    return int(text)
