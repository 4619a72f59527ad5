"""`copy`: makes a second store hold what the first does. `lineage.py` says what it may replace."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from actors._cli import lineage
from actors._cli.keys import VARIABLE, cipher_from_environment
from actors._cli.listing import ids_in
from actors._cli.location import Location
from actors._cli.report import Failure, Progress, counted
from actors._history.log.recency import is_backdated
from actors.stores._durable.admin import Admin, Glance
from actors.stores._durable.cipher import Cipher
from actors.stores._durable.dumps import Dump, headers_in, with_values
from actors.stores._durable.keyring import Keyring
from actors.stores._protocol import STAGING, Damaged

_REASONS = {
    "diverged": "it has changed in both stores",
    "exists": "it changed in the target meanwhile",
    "name taken": "its name is in use in the target",
}


async def copy(origin: Location, destination: Location, prune: bool) -> None:
    async with origin.open() as source, destination.open(create=True) as target:
        sealed, source_id = await _sealing(source, target), (await source.about()).id
        # Delete first, so that the name of a deleted conversation is free for its successor.
        await _delete_leftovers(source, target, "" if prune else source_id)
        with Progress("copying") as progress:
            copier = _Copier(source, target, progress)
            async for ids in ids_in(source, progress):
                await copier.copy(ids, lambda dump: lineage.marked(sealed(dump), source_id))
    counts = copier.counts
    print(
        f"copied {counted(counts['stored'], 'conversation')}; "
        f"{counts['same']:,} were up to date, and {counts['ahead']:,} newer in the target"
    )
    if left_out := sum(counts[reason] for reason in _REASONS):
        raise Failure(f"left out {counted(left_out, 'conversation')}")


async def _sealing(source: Admin, target: Admin) -> Callable[[Dump], Dump]:
    """Return the function that prepares a conversation's values for the target.

    With keys, values are encrypted under the first key. With none, they are copied as they are.
    That is refused if the target's workers could not read them, or if plain values would enter an
    encrypted store.
    """
    cipher = cipher_from_environment()
    if cipher.has_keys:
        await Keyring(source, cipher).admit_reader()
        await Keyring(target, cipher).admit_writer()
        return lambda dump: _resealed(dump, cipher)
    theirs = await target.about()
    in_use = theirs.headers | theirs.live_headers
    has_no_other_keys = in_use <= (await source.about()).headers

    def checked(dump: Dump) -> Dump:
        if not has_no_other_keys and not in_use.issuperset(headers_in([dump])):
            raise Failure(f"the two stores are not under the same keys; put theirs in {VARIABLE}")
        return dump

    return checked


def _resealed(dump: Dump, cipher: Cipher) -> Dump:
    def again(value: bytes, place: object) -> bytes:
        with suppress(Damaged):
            return cipher.seal(cipher.open(value, dump.id, place), dump.id, place)
        return value

    return with_values(dump, again)


async def _delete_leftovers(source: Admin, target: Admin, source_id: str) -> None:
    """Delete the target's unchanged copies of conversations that the source no longer has.

    Only copies from the store `source_id` are deleted, or from any store if that is "".
    """
    count = 0
    with Progress("comparing") as progress:
        async for ids in ids_in(target, progress):
            originals = await source.glance(ids)
            gone = [id for id in ids if id not in originals or not originals[id].available]
            copies = (await target.glance(gone)).values()
            if leftovers := [copy for copy in copies if lineage.is_untouched_copy(copy, source_id)]:
                count += len(await target.replace(leftovers, []))
    if count:
        print(f"deleted {counted(count, 'conversation')} that the source does not have")


class _Copier:
    """Copies conversations and keeps their order. Ids must come by owner, least recent first.

    A store puts whatever it creates at the top of its owner's listing, so a first run gets the
    order right by itself. In a later run, every conversation that belongs above a rewritten one
    must be moved to the top too. A backdated conversation keeps its own place (see `recency.py`).
    """

    def __init__(self, source: Admin, target: Admin, progress: Progress) -> None:
        self.counts = Counter[str]()
        self._source, self._target, self._progress = source, target, progress
        self._owner = b""
        # The recency in the target of this owner's last conversation, or None once any is out of
        # order.
        self._recency: int | None = 0

    async def copy(self, ids: list[str], prepare: Callable[[Dump], Dump]) -> None:
        originals, copies = await self._source.glance(ids), await self._target.glance(ids)
        wanted, rising = [], []
        for id in ids:
            if id not in originals or not originals[id].available:
                continue
            if originals[id].owner == STAGING.encode():
                continue
            verdict = lineage.verdict(originals[id], copies.get(id))
            if verdict in ("missing", "outdated"):
                wanted.append(id)
            else:
                self._count(id, verdict)
            if verdict in ("missing", "outdated", "same") and not is_backdated(
                originals[id].recency
            ):
                kept = copies[id] if verdict == "same" else None
                if self._must_rise(originals[id].owner, kept):
                    rising.append(id)

        async for dumps in self._source.dumps(wanted):
            outdated = [copies[dump.id] for dump in dumps if dump.id in copies]
            outcomes = await self._target.replace(outdated, [*map(prepare, dumps)])
            for id, outcome in outcomes.items():
                self._count(id, outcome)
            self._progress.advance(len(dumps))
        if rising != [id for id in wanted if not is_backdated(originals[id].recency)]:
            await self._target.move_to_top(rising)

    def _must_rise(self, owner: bytes, kept: Glance | None) -> bool:
        if owner != self._owner:
            self._owner, self._recency = owner, 0
        if kept is not None and self._recency is not None and kept.recency > self._recency:
            self._recency = kept.recency
            return False
        self._recency = None
        return True

    def _count(self, id: str, result: str) -> None:
        self.counts[result] += 1
        if result in _REASONS:
            self._progress.warn(f"conversation {id} was left out: {_REASONS[result]}")
