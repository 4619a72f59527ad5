"""`status`: what a store holds, and who is using it."""

from actors._cli.location import Location
from actors._features.inbox.posts import POST
from actors.stores._durable.database import FORMAT


async def status(store: Location) -> None:
    async with store.connect() as (database, found):
        admin = database.admin
        if not found:
            raise store.missing()
        facts = {"format": str(found), "size": f"{await admin.size() / 1e6:,.1f} MB"}
        if found < FORMAT:
            facts["format"] += f" (run `python -m actors migrate` to upgrade it to {FORMAT})"
        else:
            facts |= {name: f"{count:,}" for name, count in (await admin.census(POST)).items()}
    for name, fact in facts.items():
        print(f"{name + ':':18}{fact}")
