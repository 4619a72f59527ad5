"""`export`: writes conversations as JSON Lines."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from actors._cli.keys import cipher_from_environment
from actors._cli.listing import dumps_of, listed
from actors._cli.location import Location
from actors._cli.report import Failure, Progress, counted
from actors._engine.names import checked_owner
from actors._errors import InvalidMessage
from actors._features.inbox import posts
from actors._history.log.entries import SAID
from actors._history.log.state import NOTHING
from actors._history.transfer.export import Export
from actors.stores._durable.admin import Dump
from actors.stores._durable.codec import Codec
from actors.stores._durable.database import Stored
from actors.stores._durable.keyring import Keyring
from actors.stores._protocol import Damaged


async def export(store: Location, owner: str | None, output: Path | None) -> None:
    cipher, written, damaged = cipher_from_environment(), 0, 0
    whose = None if owner is None else checked_owner(owner).encode()
    async with store.open() as admin, listed(admin, whose) as ids:
        await Keyring(admin, cipher).admit_reader()
        with _destination(output, store) as file, Progress("exporting", ids.total) as progress:
            for batch in ids.batches:
                async for dumps in dumps_of(admin, batch):
                    for dump in dumps:
                        if line := _line(dump, Codec(cipher)):
                            file.write(line)
                            written += 1
                        else:
                            progress.warn(f"conversation {dump.id} is damaged, and was left out")
                            damaged += 1
                    progress.advance(len(dumps))
    summary = f"exported {counted(written, 'conversation')}"
    if damaged:
        raise Failure(f"{summary}, and left out {damaged:,} damaged")
    print(summary, file=sys.stderr)


def _line(dump: Dump, codec: Codec) -> bytes | None:
    """None if it is damaged."""
    try:
        return json.dumps(_data(dump, codec), separators=(",", ":")).encode() + b"\n"
    except (Damaged, InvalidMessage, ValueError, LookupError, TypeError):
        return None


def _data(dump: Dump, codec: Codec) -> dict[str, Any]:
    """What `Supervisor.export` gives, and the owner."""
    id, write = dump.id, dump.write
    stored = Stored(
        write.head,
        dump.deadline,
        write.idle_timeout,
        write.expiry,
        dump.generation,
        write.metadata_version,
        write.metadata or b"",
        write.summary or b"",
        write.outline or "",
        write.inserted,
    )
    entries = codec.entries(id, write.inserted)
    state = codec.state_of(id, NOTHING, stored, entries)
    said = state.window.entries if state.details.has_transcript is False else entries
    waiting = posts.posts_in(codec.open_records(id, write.records.put if write.records else ()))
    writer = Export(state, [e for e in said if e[SAID]], [post.messages for post in waiting])
    for _ in writer.write_messages():
        pass
    name = None if dump.name is None else dump.name.decode()
    return {"owner": dump.owner.decode()} | writer.data(name, dump.created, write.updated or 0)


@contextmanager
def _destination(path: Path | None, store: Location) -> Iterator[IO[bytes]]:
    """A file gets its name only once it is whole, so a failure spares the last export."""
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.flush()
        return
    if path.exists() and (not path.is_file() or (store.path and path.samefile(store.path))):
        raise Failure("the output must be an ordinary file, and not the store")
    path = path.resolve()
    partial = path.with_name(f"{path.name}.partial")
    partial.unlink(missing_ok=True)  # a killed run's
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
