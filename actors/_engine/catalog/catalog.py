"""Creates and lists conversations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import uuid4

from anyio.lowlevel import checkpoint

from actors._durations import NEVER, as_datetime
from actors._engine.catalog.listing import read_page
from actors._engine.catalog.pages import MOST_BYTES, ConversationInfo, Page, checked_limit
from actors._engine.hooks import Hooks
from actors._engine.settings import Settings
from actors._errors import CapacityReached, ConversationUnavailable, NameTaken, StoreError
from actors._history.log import metadata
from actors._history.log.commit import Retention
from actors._history.log.records import Record
from actors._history.log.state import State
from actors._history.transfer.contents import Contents
from actors._leases.tickets import is_turn
from actors._retry import Attempts
from actors.stores._protocol import STAGING, Backend, Damaged, Listed, Listing, New

_SCAN_ROWS = 500  # rows per read when filtering, which the store cannot do if metadata is encrypted
_NAME_ATTEMPTS = 10


class Catalog:
    def __init__(self, store: Backend, settings: Settings, hooks: Hooks) -> None:
        self._store, self._settings, self._hooks = store, settings, hooks

    async def create(
        self, owner: str, name: str | None, contents: Contents, records: Sequence[Record] = ()
    ) -> str:
        """Raises `NameTaken` or `CapacityReached`."""
        state = await self._insert(owner, name, contents, records, self._settings.retention)
        self._settings.log.info("conversation_created", conversation_id=state.id)
        return state.id

    async def stage(self, contents: Contents, records: Sequence[Record], idle: int) -> State:
        """Create an empty conversation owned by `STAGING`, and reserve the numbers of `records`."""
        empty = Contents(contents.metadata, contents.created)
        retention = replace(self._settings.retention, idle_timeout=idle)
        return await self._insert(STAGING, None, empty, records, retention)

    async def check_name_is_free(self, owner: str, name: str | None) -> None:
        if name is not None and await self._named(owner, name):
            raise NameTaken

    async def _insert(
        self,
        owner: str,
        name: str | None,
        contents: Contents,
        records: Sequence[Record],
        retention: Retention,
    ) -> State:
        settings, id, swept = self._settings, str(uuid4()), False
        put, most = ((), None) if owner == STAGING else (records, settings.max_per_owner)
        while True:
            now = settings.clock._wall()
            change = contents.first_change(id, now, settings.lifetime, retention, put)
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
                max_per_owner=most,
            )
            refusal = await self._store.create(new)
            if refusal is None:
                break
            if refusal == "name" and (swept or await self._named(owner, name)):
                raise NameTaken
            if swept:
                settings.log.info("capacity_reached")
                raise CapacityReached(setting=refusal, limit=getattr(settings, refusal))
            # Expired conversations must not count against a cap or keep a name, so remove any that
            # the sweep has not reached yet.
            more = any([await make_room() for make_room in self._hooks.make_room])
            swept = not more
            if more:
                await checkpoint()
        for hook in self._hooks.after_create:
            hook(change.state.expiry)
        return change.state

    async def get_or_create(self, owner: str, name: str, contents: Contents) -> str:
        async for _ in Attempts(_NAME_ATTEMPTS):  # a rival may create the name, and then delete it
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
        limit = checked_limit(limit)
        # One more than the limit shows whether there is another page.
        at_once = max(limit + 1, _SCAN_ROWS) if where else limit + 1
        read = partial(self._list, owner, limit=at_once, name=name)
        found = await read_page(read, at_once, partial(self._is_wanted, where), limit, cursor)
        return Page(tuple(map(_info, found.items)), found.next_cursor)

    def _is_wanted(self, where: Mapping[str, Any], row: Listed) -> bool:
        # A damaged conversation is still listed, so that it can be deleted.
        if row.metadata is None:
            self._settings.log.error("conversation_damaged", Damaged(), conversation_id=row.id)
        found = _metadata(row) if where else {}
        return all(metadata.same_json(found.get(key), value) for key, value in where.items())

    async def _named(self, owner: str, name: str | None) -> Sequence[Listed]:
        return await self._list(owner, NEVER, 1, name=name)

    async def _list(
        self, owner: str, before: int, limit: int, id: str | None = None, name: str | None = None
    ) -> Sequence[Listed]:
        now, encoded = self._settings.clock._wall(), None if name is None else name.encode()
        return await self._store.conversations(
            Listing(owner.encode(), now, before, limit, id, encoded, MOST_BYTES)
        )


def _metadata(row: Listed) -> dict[str, Any]:
    return metadata.parsed((row.metadata or b"").decode())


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
