"""`export` and `restore`: the reading and the pacing. `_history/log` has the form itself."""

from contextlib import aclosing
from typing import Any

from anyio.lowlevel import checkpoint

from actors._engine.catalog.catalog import Catalog
from actors._engine.catalog.reader import Reader, Reshaped, Shape
from actors._engine.names import checked_name
from actors._engine.shared import Shared
from actors._errors import StoreError
from actors._history.log.entries import SAID, Entry
from actors._history.log.export import exported
from actors._history.log.restore import Restoration
from actors._history.log.state import State

_ATTEMPTS = 20
_BETWEEN_CHECKPOINTS = 200


async def export(shared: Shared, catalog: Catalog, owner: str, id: str) -> dict[str, Any]:
    for _ in range(_ATTEMPTS):
        state = await shared.worker.read(owner, id, None)
        listed = await catalog.listed(owner, id)
        said = await _all_that_was_said(shared, owner, state)
        if said is not None:
            name = None if listed.name is None else listed.name.decode()
            return exported(state, said, name, listed.created, listed.updated)
    raise StoreError("the conversation keeps changing while it is exported")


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
    restoration = Restoration(data, shared.settings.retention, shared.settings.clock._wall())
    name = restoration.name if name is None else name
    checked = None if name is None else checked_name(name)
    for count, _ in enumerate(restoration.read_messages(), 1):
        if count % _BETWEEN_CHECKPOINTS == 0:
            await checkpoint()
    return await catalog.create(owner, checked, restoration.contents())
