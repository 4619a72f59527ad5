"""`export`: writes conversations as JSON Lines."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from actors._cli.keys import cipher_from_environment
from actors._cli.listing import ids_in
from actors._cli.location import Location
from actors._cli.report import Failure, Progress, counted
from actors._cli.stored import opened
from actors._engine.names import checked_owner
from actors._errors import InvalidMessage
from actors._features.inbox import posts, timers
from actors._history.log.state import NOTHING
from actors._history.transfer.export import Export
from actors.stores._durable.codec import Codec
from actors.stores._durable.database import Stored
from actors.stores._durable.dumps import Dump
from actors.stores._durable.keyring import Keyring
from actors.stores._protocol import STAGING, Damaged


async def export(store: Location, owner: str | None, output: Path | None) -> None:
    cipher, written, damaged = cipher_from_environment(), 0, 0
    whose = None if owner is None else checked_owner(owner).encode()
    async with store.open() as admin:
        await Keyring(admin, cipher).admit_reader()
        with _destination(output, store) as file, Progress("exporting") as progress:
            async for ids in ids_in(admin, progress, whose):
                async for dumps in admin.dumps(ids):
                    for dump in (each for each in dumps if each.owner != STAGING.encode()):
                        try:
                            file.write(_line(dump, Codec(cipher)))
                            written += 1
                        except (Damaged, InvalidMessage, ValueError, LookupError, TypeError):
                            progress.warn(f"conversation {dump.id} is damaged, and was left out")
                            damaged += 1
                        progress.advance(1)
    summary = f"exported {counted(written, 'conversation')}"
    if damaged:
        raise Failure(f"{summary}, and left out {damaged:,} damaged")
    print(summary, file=sys.stderr)


def _line(dump: Dump, codec: Codec) -> bytes:
    """What `Supervisor.export` gives, and the owner."""
    id, write = dump.id, dump.write
    fields = dump._asdict() | write._asdict() | {"outline": write.outline or "", "messages": None}
    # The same fields that a reader with no cache would get from the store.
    stored = Stored._make(fields[name] for name in Stored._fields)
    entries, records = opened(dump, codec)
    state = codec.state_of(id, NOTHING, stored, entries)
    waiting = posts.posts_in(records)
    writer = Export(state, entries, waiting, timers.timers_in(records))
    for _ in writer.write_messages():
        pass
    data = {"owner": dump.owner.decode()} | writer.data(dump.name, dump.created, write.updated or 0)
    return json.dumps(data, separators=(",", ":")).encode() + b"\n"


@contextmanager
def _destination(path: Path | None, store: Location) -> Iterator[IO[bytes]]:
    """Open the output. A file is renamed into place when whole, so a failure keeps the old one."""
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.flush()
        return
    if path.exists() and (not path.is_file() or (store.path and path.samefile(store.path))):
        raise Failure("the output must be an ordinary file, and not the store")
    path = path.resolve()
    partial = path.with_name(f"{path.name}.partial")
    partial.unlink(missing_ok=True)  # a killed run may have left one
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
