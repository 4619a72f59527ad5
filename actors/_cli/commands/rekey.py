"""`rekey`: encrypts every value under the first key.

Each value names its key, so a run that was killed needs no journal. A second pass checks the first.
It can find a value only if a worker still writes under another key, and then that key must stay.
The other keys are removed from the store's list between the passes, so a value that is written
later puts its key back on the list.
"""

from actors._cli.keys import VARIABLE, cipher_from_environment
from actors._cli.location import Location
from actors._cli.report import Failure, Progress, counted
from actors.stores._durable.keyring import Keyring


async def rekey(store: Location) -> None:
    cipher = cipher_from_environment()
    if not cipher.has_keys:
        raise Failure(f"put the keys in {VARIABLE}, newest first")
    first = cipher.headers[0]
    async with store.open() as admin:
        keyring = Keyring(admin, cipher)
        await keyring.admit_reader()
        with Progress("encrypting values") as progress:
            count = await keyring.reseal(lambda header: header != first, progress.advance)
        await keyring.forget((await admin.about()).headers - {first})
        with Progress("checking values") as progress:
            late = await keyring.reseal(lambda header: header != first, progress.advance)
            for id in sorted(keyring.damaged):
                progress.warn(f"conversation {id} is damaged")
            if (await admin.about()).live_headers - {first}:
                progress.warn("a live worker does not have this key first yet")
    print(f"encrypted {counted(count + late, 'value')} under the first key")
    if late:
        raise Failure(
            "a worker still writes under another key; "
            "put this one first on every worker, and run rekey again"
        )
    if damaged := len(keyring.damaged):
        raise Failure(f"passed over damaged values in {counted(damaged, 'conversation')}")
