"""What was deleted or has expired is out of every command's reach, though its rows remain."""

import pytest

from tests.cli.support import exports, line

LINES = line("gone", name="n") + line("gone too") + line("kept", "robert")
IS_ANNS = "length(owner) = 3"  # the two databases spell bytes differently


def mark_as_deleted(sql):
    """As `delete_all` leaves an owner, if its worker dies before erasing anything."""
    anns = f"FROM {{}}conversations WHERE {IS_ANNS} GROUP BY owner"
    sql(f"INSERT INTO {{}}erasures SELECT owner, max(serial) {anns}")
    sql(f"DELETE FROM {{}}owner_counts WHERE {IS_ANNS}")


def expire(sql):
    sql(f"UPDATE {{}}conversations SET expiry = 1 WHERE {IS_ANNS}")


pytestmark = pytest.mark.parametrize("end", [mark_as_deleted, expire])


async def test_a_deleted_or_expired_conversation_is_not_exported_or_copied(
    cli, location, other, sql, file, end
):
    await cli("import", location, file(LINES))
    end(sql)
    assert (await cli("copy", location, other)).status == 0
    for store in location, other:
        assert [data["owner"] for data in (await cli("export", store)).lines()] == ["robert"]
    assert (await cli("export", location, "--owner", "ann")).out == ""
    assert "awaiting erasure: 2\n" in (await cli("status", location)).out
    assert "awaiting erasure: 0\n" in (await cli("status", other)).out


async def test_the_copies_of_a_deleted_or_expired_conversation_are_pruned(
    cli, location, other, sql, file, end
):
    await cli("import", location, file(LINES))
    await cli("copy", location, other)
    end(sql)
    assert "deleted 2 conversations" in (await cli("copy", location, other, "--prune")).out
    assert await exports(other) == []


async def test_a_deleted_or_expired_conversation_keeps_neither_its_id_nor_its_name_from_an_import(
    cli, location, sql, file, end
):
    await cli("import", location, file(LINES))
    end(sql)
    result = await cli(
        "import", location, file(line("new", name="n") + line("gone too")), "--lifetime", "never"
    )
    assert result == (0, "imported 2 conversations; 0 had been imported before\n", "")
    found = [data["messages"][0]["message"]["content"] for data in await exports(location)]
    assert found == ["new", "gone too"]
