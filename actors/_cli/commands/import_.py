"""`import`: checks every line of a file, and then stores them."""

import secrets
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from itertools import starmap
from pathlib import Path

from actors._cli import lines
from actors._cli.files import rereadable
from actors._cli.keys import cipher_from_environment
from actors._cli.lines import Line
from actors._cli.location import Location
from actors._cli.originals import Originals
from actors._cli.report import Failure, Progress, counted
from actors._cli.tally import Tally
from actors._durations import NEVER
from actors._engine.names import checked_owner
from actors._features.files.store import without_files
from actors._features.inbox import posts, timers
from actors._history.log.commit import Retention
from actors.stores._durable.admin import Admin
from actors.stores._durable.codec import Codec
from actors.stores._durable.dumps import Dump, in_batches
from actors.stores._durable.keyring import Keyring


async def import_(
    store: Location, path: Path | None, owner: str | None, lifetime: int | None, keep: Retention
) -> None:
    """Run the import. A `lifetime` or `idle_timeout` of None means that none was given."""
    cipher = cipher_from_environment()
    owner = None if owner is None else checked_owner(owner)
    with rereadable(path) as file:
        with Progress("checking") as checked:
            for _ in lines.read(file, keep, owner):
                checked.advance(1)
        async with store.open(create=True) as admin:
            await _check_expiry_is_chosen(admin, lifetime, keep.idle_timeout)
            await Keyring(admin, cipher).admit_writer()
            codec, now = Codec(cipher), (await admin.about()).time
            dump_of = partial(_dump, codec, now, lifetime or NEVER, keep)
            with Progress("importing", checked.done) as progress, closing(Tally()) as taken:
                importer = _Importer(admin, Originals(admin, codec, taken), dump_of, progress)
                for batch in in_batches(lines.read(file, keep, owner), lambda line: line.size):
                    await importer.store(batch)
    outcomes = importer.outcomes
    stored = counted(outcomes["stored"], "conversation")
    print(f"imported {stored}; {outcomes['exists']:,} had been imported before")
    if outcomes["original"]:
        print(f"skipped {counted(outcomes['original'], 'conversation')} that the store still has")
    if left_out := outcomes["name taken"]:
        raise Failure(f"left out {counted(left_out, 'line')} whose name is in use")


async def _check_expiry_is_chosen(admin: Admin, lifetime: int | None, idle: int | None) -> None:
    """Require an expiry option if the store's conversations expire, or these never would."""
    has_lifetimes, has_expiries = await admin.expiries()
    if lifetime is None and (has_lifetimes or (has_expiries and idle is None)):
        options = "--lifetime" if has_lifetimes else "--idle-timeout or --lifetime"
        raise Failure(
            f"this store's conversations expire; give {options}, such as 30d, or --lifetime never"
        )


class _Importer:
    def __init__(
        self,
        admin: Admin,
        originals: Originals,
        dump_of: Callable[[Line], Awaitable[Dump]],
        progress: Progress,
    ) -> None:
        self.outcomes = Counter[str]()
        self._admin, self._originals = admin, originals
        self._dump_of, self._progress = dump_of, progress

    async def store(self, batch: list[Line]) -> None:
        missing = await self._originals.missing(batch)
        earlier = await self._admin.glance([line.id for line in missing])
        gone = [glance for glance in earlier.values() if not glance.available]
        found = await self._admin.replace(gone, [await self._dump_of(line) for line in missing])
        for line in batch:
            outcome = found.get(line.id, "original")
            self.outcomes[outcome] += 1
            if outcome == "name taken":
                self._progress.warn(f"line {line.number}: its owner has that name in use")
        self._progress.advance(len(batch))


async def _dump(codec: Codec, now: int, lifetime: int, retention: Retention, line: Line) -> Dump:
    """The rows that `Supervisor.restore` would create."""
    id, contents = line.id, line.contents
    records = [*posts.as_records(contents.posts, now), *starmap(timers.record_of, contents.timers)]
    change = await without_files(contents.first_change(id, now, lifetime, retention, records))
    # A conversation that is deleted and imported again has the same id. A random receipt tells a
    # worker's cache that it is new.
    change.state.receipts = f"import-{secrets.token_hex(4)}:0"
    write = codec.write_of(change, codec.rows(id, change.inserted))
    name = None if line.name is None else line.name.encode()
    created = now if contents.created is None else contents.created
    return Dump(
        id, line.owner.encode(), name, created, change.state.deadline, len(records), 0, write
    )
