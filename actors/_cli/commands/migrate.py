"""`migrate`: creates or upgrades the tables."""

import sys

from actors._cli.location import Location
from actors.stores._durable.database import FORMAT


async def migrate(store: Location) -> None:
    async with store.connect() as (database, found):
        if found == FORMAT:
            print(f"the store already has format {FORMAT}")
            return
        if found:  # The upgrade is one transaction, so there is no progress to show.
            print(f"upgrading from format {found}; a large store takes minutes", file=sys.stderr)
        await database.open()
    print(f"{'upgraded the store to' if found else 'created the tables in'} format {FORMAT}")
