"""The commands under a role with few rights, and behind a pooler."""

from tests.cli.support import NEW, OLD, everything, fill, line


async def test_each_command_needs_only_its_own_rights(cli, postgres, tmp_path, file):
    await fill(url := postgres.new_database(), OLD)
    role = f"operator_{next(postgres.names)}"
    postgres.sql(url, f"CREATE ROLE {role} LOGIN")
    store = url.replace("tester@", f"{role}@")
    assert (await cli("status", store)).failed_with("permission was denied")

    postgres.sql(url, f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    for name, *rest in ["status"], ["export"], ["copy", tmp_path / "copy.db"]:
        assert (await cli(name, store, *rest, keys=[OLD])).status == 0
    assert (await cli("rekey", store, keys=[NEW, OLD])).failed_with("permission was denied")

    postgres.sql(url, f"GRANT INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}")
    postgres.sql(url, f"GRANT USAGE ON SEQUENCE actors_recency TO {role}")
    for name, *rest in ["rekey"], ["import", file(line())]:
        assert (await cli(name, store, *rest, keys=[NEW, OLD])).status == 0


async def test_the_commands_work_behind_pgbouncer(cli, postgres, tmp_path):
    await fill(source := tmp_path / "chats.db", OLD)
    with postgres.behind_pgbouncer(url := postgres.new_database()) as pooled:
        assert (await cli("copy", source, pooled)).status == 0
        for name in "status", "rekey", "export":
            assert (await cli(name, pooled, keys=[NEW, OLD])).status == 0
    assert await everything(url, NEW) == await everything(source, OLD)
