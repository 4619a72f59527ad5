"""`import`: checks every line of a file, and then stores them."""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from actors._cli import lines
from actors._cli.keys import Keys
from actors._cli.lines import Line
from actors._cli.listing import AT_ONCE
from actors._cli.location import Location
from actors._cli.report import Failure, Progress, counted
from actors._durations import NEVER
from actors._engine.names import checked_owner
from actors._engine.timing.clock import Clock
from actors._history.log.commit import Retention
from actors._history.log.posts import packed
from actors._history.windows import MessageWindow, Unbounded
from actors.stores._durable.admin import BATCH_BYTES, Dump, Outcome
from actors.stores._durable.codec import Codec


class Options(NamedTuple):
    owner: str | None
    lifetime: int
    idle_timeout: int
    window: int | None


async def import_(store: Location, path: Path | None, options: Options) -> None:
    keys, outcomes = Keys(), Counter[Outcome]()
    owner = None if options.owner is None else checked_owner(options.owner)
    window = Unbounded() if options.window is None else MessageWindow(options.window)
    retention = Retention(window, True, options.idle_timeout)
    with lines.rereadable(path) as file:
        with Progress("checking") as checked:
            for _ in lines.read(file, retention, owner):
                checked.advance(1)
        async with store.open(create=True) as admin:
            await keys.check(admin, thoroughly=False)
            with Progress("importing", checked.done) as progress:
                for batch in _batches(lines.read(file, retention, owner), keys, options):
                    earlier = await admin.glance([dump.id for dump in batch.values()])
                    gone = [glance for glance in earlier.values() if not glance.available]
                    found = await admin.put(list(batch.values()), replacing=gone)
                    for number, dump in batch.items():
                        outcomes[found[dump.id]] += 1
                        if found[dump.id] == "name taken":
                            progress.warn(f"line {number}: its owner has that name in use")
                    progress.advance(len(batch))
    stored = counted(outcomes["stored"], "conversation")
    print(f"imported {stored}; {outcomes['exists']:,} had been imported before")
    if taken := outcomes["name taken"]:
        raise Failure(f"left out {counted(taken, 'line')} whose name is in use")


def _batches(found: Iterable[Line], keys: Keys, options: Options) -> Iterator[dict[int, Dump]]:
    """Each is by the lines' numbers."""
    codec, clock = Codec(keys.cipher), Clock()
    batch, size = {}, 0
    for line in found:
        batch[line.number] = dump = _dump(line, codec, clock, options)
        size += dump.size()
        if size >= BATCH_BYTES or len(batch) == AT_ONCE:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


def _dump(line: Line, codec: Codec, clock: Clock, options: Options) -> Dump:
    """The rows that `Supervisor.restore` would create."""
    id, contents, now = line.id, line.contents, clock._wall()
    deadline = min(now + options.lifetime, NEVER)
    expiry = min(now + options.idle_timeout, deadline)
    change = contents.first_change(id, now, deadline, expiry)
    write = codec.write_of(change, codec.rows(id, change.inserted))
    return Dump(
        id=id,
        owner=line.owner.encode(),
        name=None if line.name is None else line.name.encode(),
        created=now if contents.created is None else contents.created,
        updated=now if contents.updated is None else contents.updated,
        deadline=deadline,
        expiry=expiry,
        generation=0,
        metadata_version=0,
        metadata=write.metadata or b"",
        summary=write.summary or b"",
        outline=write.outline,
        # If it is deleted and imported again, its id comes back. A cache must see that it is new.
        head=write.head._replace(receipts=f"import-{secrets.token_hex(4)}:0"),
        messages=write.inserted,
        posts=[(clock._stamp(), codec.seal_post(id, packed(post))) for post in contents.posts],
    )
