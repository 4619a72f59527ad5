"""`copy` after a transfer."""

from tests.cli.conftest import cli, other  # noqa: F401
from tests.cli.support import worker


async def listings(location):
    async with worker(location) as chats:
        return [len((await chats.conversations(owner)).items) for owner in ("guest", "ann")]


async def test_a_later_copy_brings_a_transfer_over_and_never_undoes_one(cli, location, other):  # noqa: F811
    async with worker(location) as chats:
        first, second = [await chats.create("guest") for _ in range(2)]
        await cli("copy", location, other)
        await chats.transfer("guest", first, "ann")
    assert (await cli("copy", location, other)).status == 0
    assert await listings(other) == [1, 1]

    async with worker(other) as chats:
        await chats.transfer("guest", second, "ann")
    assert (await cli("copy", location, other)).status == 0
    assert await listings(other) == [0, 2]
