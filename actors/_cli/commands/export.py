"""`export`: writes conversations as JSON Lines."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from actors._cli.keys import Keys
from actors._cli.listing import dumps_of, listed
from actors._cli.location import Location
from actors._cli.report import Failure, Progress, counted
from actors._engine.names import checked_owner
from actors._errors import InvalidMessage, StoreError
from actors._history.log.entries import SAID
from actors._history.log.posts import Post, unpacked
from actors._history.log.state import NOTHING
from actors._history.transfer.export import Export
from actors.stores._durable.admin import Dump
from actors.stores._durable.codec import Codec
from actors.stores._durable.database import Stored
from actors.stores._durable.deltas import caught_up
from actors.stores._protocol import Damaged, Inbox


async def export(store: Location, owner: str | None, output: Path | None) -> None:
    keys, written, damaged = Keys(), 0, 0
    whose = None if owner is None else checked_owner(owner).encode()
    async with store.open() as admin, listed(admin, whose) as ids:
        with _destination(output, store) as file, Progress("exporting", ids.total) as progress:
            for batch in ids.batches:
                async for dumps in dumps_of(admin, batch):
                    for dump in dumps:
                        if line := _line(dump, keys):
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


def _line(dump: Dump, keys: Keys) -> bytes | None:
    """None if it is damaged. Raises `Failure` if its key is missing."""
    try:
        return json.dumps(_data(dump, Codec(keys.cipher)), separators=(",", ":")).encode() + b"\n"
    except (Damaged, InvalidMessage, ValueError, LookupError, TypeError):
        return None
    except StoreError:
        raise keys.do_not_fit(dump.id) from None


def _data(dump: Dump, codec: Codec) -> dict[str, Any]:
    """What `Supervisor.export` gives, and the owner."""
    sealed = Stored(
        dump.head,
        dump.deadline,
        dump.expiry,
        dump.generation,
        dump.metadata_version,
        dump.metadata,
        dump.summary,
        dump.outline or "",
        dump.messages,
    )
    stored = codec.open_stored(dump.id, sealed)
    inbox = codec.open_inbox(dump.id, Inbox(0, 0, [(0, *post) for post in dump.posts]))
    writer = Export(
        caught_up(dump.id, NOTHING, stored),
        [entry for entry in stored.messages if entry[SAID]],
        [Post(number, stamp, unpacked(body)) for number, stamp, body in inbox.posts],
    )
    for _ in writer.write_messages():
        pass
    name = None if dump.name is None else dump.name.decode()
    return {"owner": dump.owner.decode()} | writer.data(name, dump.created, dump.updated)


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
