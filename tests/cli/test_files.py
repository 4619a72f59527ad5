from tests.cli.support import NEW, OLD, worker
from tests.files.support import photo, showing


async def test_copy_and_rekey_carry_files(cli, location, other):
    async with worker(location, OLD) as chats:
        cid = await chats.create("ann")
        [stored] = await chats.add("ann", cid, showing(photo(1, 3_000_000)))
    assert (await cli("copy", location, other, keys=[OLD])).status == 0
    assert (await cli("rekey", other, keys=[NEW, OLD])).status == 0
    async with worker(other, NEW) as chats:
        assert await chats.get("ann", cid) == (stored,)
        assert (await chats.file("ann", cid, stored.files[0].id)).data == photo(1, 3_000_000)
