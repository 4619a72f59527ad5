"""`export` and `restore`: the reading and the pacing. `_history/transfer` has the form itself."""

from contextlib import aclosing, suppress
from itertools import starmap
from typing import Any

from anyio.lowlevel import checkpoint

from actors._engine.catalog.catalog import Catalog
from actors._engine.catalog.reader import ATTEMPTS, Reshaped
from actors._engine.catalog.views import Views
from actors._engine.names import checked_name
from actors._errors import StoreError
from actors._features.inbox.inbox import Inbox
from actors._features.inbox.posts import as_records
from actors._features.inbox.timers import record_of
from actors._features.transfer.staging import Staging
from actors._history.log.entries import Entry
from actors._history.log.posts import Post
from actors._history.log.state import State
from actors._history.log.timers import Timer
from actors._history.transfer.export import Export
from actors._history.transfer.places import checked_at
from actors._history.transfer.restore import Restoration
from actors._history.transfer.work import BETWEEN_PAUSES, Work
from actors._retry import Attempts
from actors.stores._protocol import Listed

_ATTEMPTS_AT_THE_TIME = 3
_KEEPS_CHANGING = "the conversation keeps changing while it is exported"


class Transfer:
    def __init__(self, views: Views, catalog: Catalog, inbox: Inbox, staging: Staging) -> None:
        self._views, self._catalog, self._inbox, self._staging = views, catalog, inbox, staging

    async def export(self, owner: str, id: str) -> dict[str, Any]:
        async for _ in Attempts(ATTEMPTS):
            state, listed, waiting, timers = await self._moment(owner, id)
            with suppress(Reshaped):
                writer = Export(state, await self._log(owner, state), waiting, timers)
                await _paced(writer.write_messages())
                return writer.data(listed.name, listed.created, listed.updated)
        raise StoreError(_KEEPS_CHANGING)

    async def restore(self, owner: str, data: object, name: object) -> str:
        now = self._views.worker.now()
        restoration = Restoration(data, self._views.retention, now)
        chosen = None if name is None else checked_name(name)
        if chosen is None and restoration.name is not None:
            chosen = checked_at("name", checked_name, restoration.name)
        await _paced(restoration.read())
        contents = restoration.contents
        create = self._catalog.create if contents.fits_one_commit() else self._staging.create
        records = [*as_records(contents.posts, now), *starmap(record_of, contents.timers)]
        return await create(owner, chosen, contents, records)

    async def _moment(self, owner: str, id: str) -> tuple[State, Listed, list[Post], list[Timer]]:
        """Read the state, the listing's row, the posts and the timers, all as of one moment.

        Posts leave the inbox only with a commit, so these reads agree if no commit came between
        them. If commits never let up, it is enough that the inbox lost nothing from before the
        state until after it. The time may then be that of the next commit, which is better than no
        export.
        """
        stored, latest = await self._views.read(owner, id, None)
        before: list[int] = []
        async for attempt in Attempts(ATTEMPTS):
            state, listed = latest, await self._catalog.listed(owner, id)
            waiting = await self._inbox.waiting(owner, id)
            timers = await self._inbox.timers(owner, id)
            stored, latest = await self._views.read(owner, id, stored)
            after = [post.number for post in waiting]
            # Between an empty inbox and one that is not, earlier posts may have come and gone.
            lost_nothing = after[: len(before)] == before if before else not after
            is_good_enough = attempt >= _ATTEMPTS_AT_THE_TIME and lost_nothing
            if latest.version == state.version or is_good_enough:
                return state, listed, waiting, timers
            before = after
        raise StoreError(_KEEPS_CHANGING)

    async def _log(self, owner: str, state: State) -> list[Entry]:
        """Read the log as it was at `state`. Raises `Reshaped` if that is no longer possible.

        Later turns only append, which leaves that much of the log as it was. Whatever else changes
        the transcript raises the generation. Without a transcript, the messages that await a
        summary stay until the summary changes.
        """
        # Go by the stored setting. This supervisor may turn a transcript on, but only when it
        # commits.
        views, has_transcript = self._views, state.details.has_transcript
        if has_transcript is None:
            has_transcript = views.retention.keep_transcript
        reader = views.reader(owner, state, is_pinned=has_transcript)
        whole = ((0, state.next_position - 1),)
        rows = reader.each(whole, False, False) if has_transcript else views.evicted(reader, state)
        async with aclosing(rows):
            log = [entry async for entry in rows]
        if has_transcript:
            return log
        if not (await views.worker.read(owner, state.id, state)).has_summary_of(state):
            raise Reshaped
        return [*log, *state.window.entries]


async def _paced(work: Work) -> None:
    done = 0
    for amount in work:
        done += amount
        if done >= BETWEEN_PAUSES:
            done = 0
            await checkpoint()
