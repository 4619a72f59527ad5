"""Wraps a store so that files are kept apart from messages. Other calls pass through."""

from collections.abc import Awaitable, Sequence
from dataclasses import replace
from typing import Any

from anyio.lowlevel import checkpoint

from actors._errors import CommitUnknown, StoreError
from actors._features.files.index import FILE, FILE_INDEX, Index
from actors._history.apart import Apart, may_hold_files, taken_apart
from actors._history.formats import APART
from actors._history.log.entries import BODY, FORMAT, POSITION, TIME, Entry, with_body
from actors._history.log.records import Record, Selection
from actors._history.log.remembered import Remembered
from actors._history.log.state import NOTHING, Change, State
from actors._retry import Attempts
from actors.stores import _protocol as protocol
from actors.stores._protocol import Backend, Damaged, Excerpt, LogRead, Unreachable
from actors.stores._steps import Claim, Commit, Found, Look, Step

_READS = 20  # how many times to read, if files keep being erased just after their messages are read
_AT_ONCE = 256  # how many messages without files to handle before other tasks get a turn


class FilesApart:
    def __init__(self, store: Backend) -> None:
        self._store = store

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    # Writing.

    async def create(self, new: protocol.New[Change]) -> protocol.Refusal | None:
        return await self._store.create(new._replace(write=await self._without_files(new.write)))

    def exchange(self, step: Step[Change], files: bool = True) -> Awaitable[Found[State] | None]:
        if not isinstance(step, Commit):
            return self._exchange_and_load(step, files)
        # A refused commit is answered with the state, but nobody reads that state's messages.
        return self._commit(step) if _may_change_files(step.write) else self._store.exchange(step)

    async def _commit(self, step: Commit[Change]) -> Found[State] | None:
        write = await self._without_files(step.write)
        return await self._store.exchange(replace(step, write=write))

    async def _exchange_and_load(self, step: Step[Change], files: bool) -> Found[State] | None:
        found = await self._store.exchange(step)
        if found is None or found.state is None or not (files and found.state.details.has_files):
            return found
        try:
            found.state = await self._loaded(step, found.state)
        except Unreachable as error:
            if not isinstance(step, Claim):
                raise
            # `Unreachable` promises that nothing was written, but the claim has put its ticket on
            # the row.
            raise CommitUnknown(*error.args) from None
        return None if found.state is None else found

    async def _without_files(self, change: Change) -> Change:
        """Return the change as it is stored. The actor's copy of the state keeps its files."""
        state = change.state
        stored: Sequence[Record] = ()
        is_cleared = change.records is not None and change.records.erase_all_but is not None
        if change.base.details.has_files and not is_cleared:
            stored = await self._records(state.id, Selection(FILE_INDEX))
        return await without_files(change, stored)

    # Reading. A file may be erased between the read of its message and its own, by a commit that
    # erases the message too. So it is enough to read the messages again.

    async def _loaded(self, step: Step[Change], state: State) -> State | None:
        """Return `state` with its window's files, or None if the conversation has gone."""
        known = (step.known or NOTHING).window.entries
        async for _ in Attempts(_READS):
            entries = await self._whole(state.id, state.window.entries, known)
            if entries is not None:
                return replace(state, window=Remembered.of(entries, state.window.counts))
            found = await self._store.exchange(Look(step.id, step.owner, step.now, NOTHING))
            if found is None or found.state is None:
                return None
            if found.state.version == state.version:
                raise Damaged
            state = found.state
        raise StoreError("the conversation keeps changing while it is read")

    async def read_log(self, read: LogRead, files: bool = True) -> Excerpt | None:
        async for _ in Attempts(_READS):
            excerpt = await self._store.read_log(read)
            if excerpt is None or not (files and excerpt.details.has_files):
                return excerpt
            needed = read.within_bytes((e[POSITION], _size_once_whole(e)) for e in excerpt.messages)
            if len(needed) < len(excerpt.messages):
                messages = [entry for entry in excerpt.messages if entry[POSITION] in needed]
                excerpt = excerpt._replace(messages=messages, is_cut_short=True)
            if (entries := await self._whole(read.id, excerpt.messages)) is not None:
                return excerpt._replace(messages=entries)
        raise Damaged

    async def _whole(
        self, id: str, entries: Sequence[Entry], known: Sequence[Entry] = ()
    ) -> list[Entry] | None:
        """Put the files back into `entries`, or return None if a file is missing.

        An entry that is in `known` already has its files, which are not read again.
        """
        earlier = {(entry[POSITION], entry[TIME]): entry for entry in known}
        found = list(entries)
        for number, entry in enumerate(entries):
            if entry[FORMAT] != APART.name:
                continue
            if same := earlier.get((entry[POSITION], entry[TIME])):
                found[number] = with_body(entry, same[BODY], same[FORMAT])
                continue
            apart = Apart.parse(entry[BODY])
            wanted = [Selection(FILE, file.key) for file in apart.files]
            contents = {record.key: record.body for record in await self._records(id, *wanted)}
            if any(file.key not in contents for file in apart.files):
                return None
            found[number] = apart.whole(entry, contents)
            await checkpoint()
        return found

    async def _records(self, id: str, *selections: Selection) -> Sequence[Record]:
        """Read records with no check of the owner, which the surrounding call has checked."""
        found = await self._store.read_records(protocol.RecordRead(id, None, 0, selections))
        return () if found is None else found.records


async def without_files(change: Change, stored: Sequence[Record] = ()) -> Change:
    """Move the change's large files into records. `stored` holds the file index, if any."""
    state = change.state
    index, inserted = Index(stored), list(change.inserted)
    index.erase(change.erased)
    for number, entry in enumerate(inserted):
        if may_hold_files(entry) and (found := taken_apart(entry)):
            apart, contents = found
            keys = {id: index.use(id, data, entry[POSITION]) for id, data in contents.items()}
            files = [file._replace(key=keys[file.id]) for file in apart.files]
            inserted[number] = apart._replace(files=files).in_place_of(entry)
            await checkpoint()
        elif number % _AT_ONCE == _AT_ONCE - 1:
            await checkpoint()
    state.details = state.details._replace(has_files=bool(index.in_use()))
    change = replace(change, inserted=inserted)
    if records := index.change():
        change.change_records(records)
    return change


def _size_once_whole(entry: Entry) -> int:
    """Estimate the entry's size with its files back in, which most formats hold in base64."""
    files = Apart.parse(entry[BODY]).files if entry[FORMAT] == APART.name else ()
    return len(entry[BODY]) + sum(file.size for file in files) * 4 // 3


def _may_change_files(change: Change) -> bool:
    if change.erased and change.base.details.has_files:
        return True
    return any(map(may_hold_files, change.inserted))
