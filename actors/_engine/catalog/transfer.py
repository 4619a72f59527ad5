"""`export` and `restore`: the reading and the pacing. `_history/log` has the form itself."""

from contextlib import aclosing
from typing import Any, NamedTuple

from anyio.lowlevel import checkpoint

from actors._engine.catalog.catalog import Catalog
from actors._engine.catalog.reader import ATTEMPTS, Reader, Reshaped, Shape
from actors._engine.names import checked_name
from actors._engine.shared import Shared
from actors._errors import InvalidArgument, StoreError
from actors._features.inbox import posts
from actors._history.log.entries import SAID, Entry
from actors._history.log.posts import Post
from actors._history.log.state import State
from actors._history.transfer.export import Export
from actors._history.transfer.fields import refuse
from actors._history.transfer.restore import InboxLimits, Restoration
from actors._history.transfer.work import BETWEEN_PAUSES, Work
from actors.stores._protocol import MOST_POSTED_BYTES, MOST_POSTS, Listed

_ATTEMPTS_AT_THE_TIME = 3
_KEEPS_CHANGING = "the conversation keeps changing while it is exported"


class _Moment(NamedTuple):
    state: State
    listed: Listed
    waiting: list[Post]


async def export(shared: Shared, catalog: Catalog, owner: str, id: str) -> dict[str, Any]:
    for _ in range(ATTEMPTS):
        state, listed, waiting = await _moment(shared, catalog, owner, id)
        said = await _all_that_was_said(shared, owner, state)
        if said is not None:
            writer = Export(state, said, waiting)
            await _paced(writer.write_messages())
            name = None if listed.name is None else listed.name.decode()
            return writer.data(name, listed.created, listed.updated)
    raise StoreError(_KEEPS_CHANGING)


async def _moment(shared: Shared, catalog: Catalog, owner: str, id: str) -> _Moment:
    """The state, with the listing that has its time and the posts that it has not stored.

    Posts leave only with a commit, so all three agree if no commit came between them. If commits
    never let up, it is enough that the inbox lost nothing from before the state until after it.
    The time may then be that of the next commit, which is better than no export.
    """
    latest = await shared.worker.read(owner, id, None)
    before: list[int] = []
    for attempt in range(1, ATTEMPTS + 1):
        state, listed = latest, await catalog.listed(owner, id)
        _, waiting = await posts.read(shared, owner, id)
        latest = await shared.worker.read(owner, id, state)
        after = [post.number for post in waiting]
        # Between an empty inbox and one that is not, earlier posts may have come and gone.
        lost_nothing = after[: len(before)] == before if before else not after
        if latest.version == state.version or (attempt >= _ATTEMPTS_AT_THE_TIME and lost_nothing):
            return _Moment(state, listed, waiting)
        before = after
    raise StoreError(_KEEPS_CHANGING)


async def _all_that_was_said(shared: Shared, owner: str, state: State) -> list[Entry] | None:
    """As of `state`, or None if that moment has passed.

    Later turns only append, which leaves that much of the log as it was. Whatever else changes
    the transcript raises the generation.
    """
    if not shared.settings.retention.keep_transcript:
        return [entry for entry in state.window.entries if entry[SAID]]
    shape = Shape(state.outline, state.generation, state.next_position)
    reader = Reader(shared, owner, state.id, shape)
    try:
        async with aclosing(reader.each(((0, state.next_position - 1),))) as entries:
            said = [entry async for entry in entries]
    except Reshaped:
        return None
    return said if reader.shape.generation == state.generation else None


async def restore(shared: Shared, catalog: Catalog, owner: str, data: object, name: object) -> str:
    settings, inbox = shared.settings, InboxLimits(MOST_POSTS, MOST_POSTED_BYTES)
    restoration = Restoration(data, settings.retention, inbox, settings.clock._wall())
    chosen = _name_in(restoration) if name is None else checked_name(name)
    await _paced(restoration.read())
    return await catalog.create(owner, chosen, restoration.contents)


def _name_in(restoration: Restoration) -> str | None:
    try:
        return None if restoration.name is None else checked_name(restoration.name)
    except InvalidArgument as error:
        refuse("name:", str(error))


async def _paced(work: Work) -> None:
    done = 0
    for amount in work:
        done += amount
        if done >= BETWEEN_PAUSES:
            done = 0
            await checkpoint()
