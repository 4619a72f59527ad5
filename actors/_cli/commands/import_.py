"""`import`: checks every line of a file, and then stores them."""

import secrets
from collections import Counter
from functools import partial
from pathlib import Path

from actors._cli import lines
from actors._cli.keys import cipher_from_environment
from actors._cli.lines import Line
from actors._cli.location import Location
from actors._cli.report import Failure, Progress, counted
from actors._engine.names import checked_owner
from actors._features.inbox import posts
from actors._history.log.commit import Retention
from actors.stores._durable.admin import Outcome
from actors.stores._durable.codec import Codec
from actors.stores._durable.dumps import Dump, in_batches
from actors.stores._durable.keyring import Keyring


async def import_(
    store: Location, path: Path | None, owner: str | None, lifetime: int, retention: Retention
) -> None:
    cipher, outcomes = cipher_from_environment(), Counter[Outcome]()
    owner = None if owner is None else checked_owner(owner)
    with lines.rereadable(path) as file:
        with Progress("checking") as checked:
            for _ in lines.read(file, retention, owner):
                checked.advance(1)
        async with store.open(create=True) as admin:
            await Keyring(admin, cipher).admit_writer()
            now = (await admin.about()).time
            dump_of = partial(_dump, Codec(cipher), now, lifetime, retention)
            with Progress("importing", checked.done) as progress:
                for batch in in_batches(lines.read(file, retention, owner), lambda line: line.size):
                    earlier = await admin.glance([line.id for line in batch])
                    gone = [glance for glance in earlier.values() if not glance.available]
                    found = await admin.replace(gone, [*map(dump_of, batch)])
                    outcomes.update(found.values())
                    for line in batch:
                        if found[line.id] == "name taken":
                            progress.warn(f"line {line.number}: its owner has that name in use")
                    progress.advance(len(batch))
    stored = counted(outcomes["stored"], "conversation")
    print(f"imported {stored}; {outcomes['exists']:,} had been imported before")
    if taken := outcomes["name taken"]:
        raise Failure(f"left out {counted(taken, 'line')} whose name is in use")


def _dump(codec: Codec, now: int, lifetime: int, retention: Retention, line: Line) -> Dump:
    """The rows that `Supervisor.restore` would create."""
    id, contents = line.id, line.contents
    records = posts.as_records(contents.posts, now)
    change = contents.first_change(id, now, lifetime, retention, records)
    # If it is deleted and imported again, its id comes back. A cache must see that it is new.
    change.state.receipts = f"import-{secrets.token_hex(4)}:0"
    write = codec.write_of(change, codec.rows(id, change.inserted))
    name = None if line.name is None else line.name.encode()
    created = now if contents.created is None else contents.created
    return Dump(
        id, line.owner.encode(), name, created, change.state.deadline, len(records), 0, write
    )
