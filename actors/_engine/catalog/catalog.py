"""Creates and lists conversations."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import uuid4

from anyio.lowlevel import checkpoint

from actors._durations import NEVER, as_datetime
from actors._engine.catalog.pages import ConversationInfo, Page, count_to_fetch, numbers_in
from actors._engine.hooks import Hooks
from actors._engine.settings import Settings
from actors._errors import CapacityReached, ConversationUnavailable, NameTaken, StoreError
from actors._history.log import metadata
from actors._history.log.records import Record
from actors._history.transfer.contents import Contents
from actors._leases.tickets import is_turn
from actors._retry import Attempts
from actors.stores._protocol import Backend, Damaged, Listed, Listing, New

_SCAN_ROWS = 500  # read at a time for a filter, which the store cannot apply under encryption
_NAME_ATTEMPTS = 10


class Catalog:
    def __init__(self, store: Backend, settings: Settings, hooks: Hooks) -> None:
        self._store, self._settings, self._hooks = store, settings, hooks

    async def create(
        self, owner: str, name: str | None, contents: Contents, records: Sequence[Record] = ()
    ) -> str:
        """Raises `NameTaken` or `CapacityReached`."""
        settings, id, swept = self._settings, str(uuid4()), False
        while True:
            now = settings.clock._wall()
            change = contents.first_change(id, now, settings.lifetime, settings.retention, records)
            new = New(
                id,
                owner.encode(),
                None if name is None else name.encode(),
                created=now if contents.created is None else contents.created,
                deadline=change.state.deadline,
                numbered=max((record.seq for record in records), default=0),
                generation=0,
                write=change,
                max_conversations=settings.max_conversations,
                max_per_owner=settings.max_per_owner,
            )
            refusal = await self._store.create(new)
            if refusal is None:
                break
            if refusal == "name" and (swept or await self._named(owner, name)):
                raise NameTaken
            if swept:
                settings.log.info("capacity_reached")
                raise CapacityReached(setting=refusal, limit=getattr(settings, refusal))
            # Expired conversations hold no place or name, even if the sweep has yet to reach them.
            more = any([await make_room() for make_room in self._hooks.make_room])
            swept = not more
            if more:
                await checkpoint()
        for hook in self._hooks.after_create:
            hook(change.state.expiry)
        settings.log.info("conversation_created", conversation_id=id)
        return id

    async def get_or_create(self, owner: str, name: str, contents: Contents) -> str:
        async for _ in Attempts(_NAME_ATTEMPTS):  # whoever won the race may delete it again
            if found := await self._named(owner, name):
                return found[0].id
            try:
                return await self.create(owner, name, contents)
            except NameTaken:
                continue
        raise StoreError("another transaction keeps an expired conversation of that name locked")

    async def listed(self, owner: str, id: str) -> Listed:
        for found in await self._list(owner, NEVER, 1, id=id):
            return found
        raise ConversationUnavailable

    async def info(self, owner: str, id: str) -> ConversationInfo:
        row = await self.listed(owner, id)
        if row.metadata is None:
            raise Damaged
        return _info(row)

    async def page(
        self, owner: str, limit: int, cursor: str | None, name: str | None, where: Mapping[str, Any]
    ) -> Page[ConversationInfo]:
        count, [before] = count_to_fetch(limit), numbers_in(cursor, "N") or [NEVER]
        size = max(count, _SCAN_ROWS) if where else count
        found: list[Listed] = []
        while True:
            rows = await self._list(owner, before, size, name=name)
            found += [row for row in rows if _matches(row, where)]
            for row in rows:
                if row.metadata is None:  # it is listed all the same, so that it can be deleted
                    self._settings.log.error(
                        "conversation_damaged", Damaged(), conversation_id=row.id
                    )
            if len(found) >= count or len(rows) < size:
                break
            before = rows[-1].recency
            await checkpoint()
        next_cursor = str(found[limit - 1].recency) if len(found) > limit else None
        return Page(tuple(map(_info, found[:limit])), next_cursor)

    async def _named(self, owner: str, name: str | None) -> Sequence[Listed]:
        return await self._list(owner, NEVER, 1, name=name)

    async def _list(
        self, owner: str, before: int, limit: int, id: str | None = None, name: str | None = None
    ) -> Sequence[Listed]:
        now, encoded = self._settings.clock._wall(), None if name is None else name.encode()
        return await self._store.conversations(
            Listing(owner.encode(), now, before, limit, id, encoded)
        )


def _metadata(row: Listed) -> dict[str, Any]:
    return metadata.parsed((row.metadata or b"").decode())


def _matches(row: Listed, where: Mapping[str, Any]) -> bool:
    found = _metadata(row) if where else {}
    return all(metadata.same_json(found.get(key), value) for key, value in where.items())


def _info(row: Listed) -> ConversationInfo:
    return ConversationInfo(
        row.id,
        as_datetime(row.created),
        as_datetime(row.updated),
        None if row.expiry == NEVER else as_datetime(row.expiry),
        _metadata(row),
        None if row.name is None else row.name.decode(),
        is_turn(row.holder),
        row.details.waiting.is_awaiting,
        row.details.usage._asdict(),
    )
