import re

import pytest

from tests.cli.support import OLD, fill, worker
from tests.support import U, roomy, store_at


def facts(result):
    assert result.status == 0, result.err
    return dict(re.findall(r"(.+): +(.+)", result.out))


async def test_status_counts_what_is_there_without_a_key(cli, location):
    id, *_ = await fill(location, OLD)
    async with worker(location, OLD) as chats, chats.turn("ann", id):
        found = facts(await cli("status", location))
    assert float(found.pop("size").removesuffix(" MB")) > 0
    assert found == {
        "format": "3",
        "conversations": "4",
        "owners": "2",
        "awaiting erasure": "0",
        "messages": "13",
        "waiting posts": "1",
        "live workers": "1",
        "running turns": "1",
    }
    found = facts(await cli("status", location))
    assert found["live workers"] == found["running turns"] == "0"


async def test_migrate_makes_tables_for_a_worker_that_may_not(cli, location):
    assert await cli("migrate", location) == (0, "created the tables in format 3\n", "")
    assert await cli("migrate", location) == (0, "the store already has format 3\n", "")
    async with roomy(store_at(location, migrate=False)) as chats:
        assert await chats.add("ann", await chats.create("ann"), U("hi"))


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
async def test_only_migrate_upgrades_a_store(cli, old_store, kind, file, tmp_path):
    old = old_store(kind, 1, "part plain")
    for name, *rest in ["export"], ["rekey"], ["import", file("")], ["copy", tmp_path / "new.db"]:
        assert (await cli(name, old.location, *rest, keys=[OLD])).failed_with("actors migrate")
    assert facts(await cli("status", old.location))["format"].startswith("1 ")
    assert (await cli("migrate", old.location))[:2] == (0, "upgraded the store to format 3\n")
    await old.assert_unchanged()
