"""`copy`: makes a second store hold what the first does. `lineage.py` says what it may replace."""

from collections import Counter
from collections.abc import Callable

from actors._cli import lineage, sealing
from actors._cli.listing import dumps_of, listed
from actors._cli.location import Location
from actors._cli.report import Failure, Progress, counted
from actors.stores._durable.admin import Admin, Dump, Glance

_REASONS = {
    "diverged": "it has changed in both stores",
    "exists": "it changed in the target meanwhile",
    "name taken": "its name is in use in the target",
}


async def copy(origin: Location, destination: Location, prune: bool) -> None:
    async with origin.open() as source, destination.open(create=True) as target:
        sealed, source_id = await sealing.for_target(source, target), (await source.about()).id
        # First, so that the name of a deleted conversation is free for its successor.
        await _delete_leftovers(source, target, "" if prune else source_id)
        async with listed(source) as ids:
            with Progress("copying", ids.total) as progress:
                copier = _Copier(
                    source, target, progress, lambda d: lineage.marked(sealed(d), source_id)
                )
                for batch in ids.batches:
                    await copier.copy(batch)
    counts = copier.counts
    print(
        f"copied {counted(counts['stored'], 'conversation')}; "
        f"{counts['same']:,} were up to date, and {counts['ahead']:,} newer in the target"
    )
    if left_out := sum(counts[reason] for reason in _REASONS):
        raise Failure(f"left out {counted(left_out, 'conversation')}")


async def _delete_leftovers(source: Admin, target: Admin, source_id: str) -> None:
    """Untouched copies that the source lacks, if they came from that store, or for "" from any."""
    count = 0
    async with listed(target) as ids:
        with Progress("comparing", ids.total) as progress:
            for batch in ids.batches:
                originals = await source.glance(batch)
                gone = [id for id in batch if id not in originals or not originals[id].available]
                copies = (await target.glance(gone)).values()
                leftovers = [copy for copy in copies if lineage.is_untouched_copy(copy, source_id)]
                count += await target.remove(leftovers) if leftovers else 0
                progress.advance(len(batch))
    if count:
        print(f"deleted {counted(count, 'conversation')} that the source does not have")


class _Copier:
    """Takes ids owner by owner, and the least recent first.

    A store puts whatever it creates at the top of its owner's listing, so a first run gets the
    order right by itself. In a later run, all that belongs above a rewritten one must move too.
    """

    def __init__(
        self, source: Admin, target: Admin, progress: Progress, prepare: Callable[[Dump], Dump]
    ) -> None:
        self._prepare = prepare
        self.counts = Counter[str]()
        self._source, self._target, self._progress = source, target, progress
        self._owner = b""
        self._recency: int | None = 0  # of its last in the target, or None once any is out of place

    async def copy(self, ids: list[str]) -> None:
        originals, copies = await self._source.glance(ids), await self._target.glance(ids)
        wanted, rising = [], []
        for id in ids:
            if id not in originals or not originals[id].available:
                continue
            verdict = lineage.verdict(originals[id], copies.get(id))
            if verdict in ("missing", "outdated"):
                wanted.append(id)
            else:
                self._count(id, verdict)
            if verdict in ("missing", "outdated", "same"):
                kept = copies[id] if verdict == "same" else None
                if self._must_rise(originals[id].owner, kept):
                    rising.append(id)

        async for dumps in dumps_of(self._source, wanted):
            outdated = [copies[dump.id] for dump in dumps if dump.id in copies]
            outcomes = await self._target.put([*map(self._prepare, dumps)], outdated)
            for id, outcome in outcomes.items():
                self._count(id, outcome)
        if rising != wanted:
            await self._target.move_to_top(rising)
        self._progress.advance(len(ids))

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
