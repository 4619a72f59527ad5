"""What an operator relies on: `ping`, `migrate=False`, a role's rights, and damage."""

import re

import pytest

from actors import EncryptionKeyMissing, StoreError, SupervisorClosed
from actors.stores import PostgresStore
from tests.support import A, U, everything_in, roomy, store_at, texts
from tests.support.examples import ROOT
from tests.support.proxy import FaultyProxy

KEY, OTHER_KEY = b"k" * 32, b"o" * 32
ROWS_ONLY = """
    GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role};
    GRANT USAGE ON SEQUENCE actors_recency TO {role};
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def test_ping_answers_only_while_the_supervisor_runs(store):
    async with roomy(store) as chats:
        assert await chats.ping() is None
    with pytest.raises(SupervisorClosed):
        await chats.ping()


async def test_ping_fails_while_the_database_is_away_and_then_recovers(postgres):
    proxy = FaultyProxy()
    async with proxy.before(postgres.new_database()) as url, roomy(PostgresStore(url)) as chats:
        proxy.down = True
        with pytest.raises(StoreError):
            await chats.ping()
        proxy.down = False
        await chats.ping()


async def test_ping_fails_on_a_server_that_has_become_read_only(postgres):
    url = postgres.new_database()
    name = url.rsplit("/", 1)[1]
    async with roomy(PostgresStore(url)) as chats:
        postgres.sql(
            postgres.url(),
            f"ALTER DATABASE {name} SET default_transaction_read_only = on;"
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'",
        )
        with pytest.raises(StoreError):  # which may only find its connection gone
            await chats.ping()
        with pytest.raises(StoreError, match="read-only"):
            await chats.ping()


async def test_ping_fails_once_a_newer_release_has_migrated(location, sql):
    async with roomy(store_at(location)) as chats:
        sql("UPDATE {}store SET format = 99")
        with pytest.raises(StoreError, match="format 99"):
            await chats.ping()


async def test_without_migrate_a_new_database_is_left_empty(location, postgres, tmp_path):
    with pytest.raises(StoreError, match=r"no such file|python -m actors migrate"):
        await roomy(store_at(location, migrate=False)).__aenter__()
    assert not list(tmp_path.iterdir())
    if "://" in location:
        assert postgres.sql(location, "SELECT to_regclass('actors_store')") == ""


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
@pytest.mark.parametrize("format", [1, 2])
async def test_without_migrate_an_old_format_is_refused_until_another_has_migrated(
    old_store, kind, format
):
    old = old_store(kind, format)
    for _ in range(2):
        with pytest.raises(StoreError, match=rf"has format {format}.*python -m actors migrate"):
            await roomy(store_at(old.location, migrate=False)).__aenter__()
    async with roomy(store_at(old.location)):
        pass
    async with roomy(store_at(old.location, migrate=False)) as chats:
        await chats.ping()


@pytest.fixture
async def limited(postgres):
    """Makes a role that can only read and write rows, less what is revoked, and gives its store."""
    url, role = postgres.new_database(), f"limited_{next(postgres.names)}"
    async with roomy(PostgresStore(url)):
        pass

    def store(revoke="", migrate=False):
        postgres.sql(url, f"CREATE ROLE {role} LOGIN; {ROWS_ONLY} {revoke}".format(role=role))
        return PostgresStore(url.replace("tester@", f"{role}@"), migrate=migrate)

    store.url = url
    return store


async def test_a_role_that_can_only_read_and_write_rows_can_do_everything(limited, clock):
    async def answer(turn):
        await turn.receive()
        yield "answer"

    never_needed = """
        REVOKE INSERT, DELETE ON actors_store FROM {role};
        REVOKE UPDATE ON actors_keys FROM {role};
    """
    async with roomy(limited(never_needed), keep_transcript=True, clock=clock, lifetime=9) as chats:
        await chats.ping()
        cid = await chats.get_or_create("ann", "home")
        await chats.post("ann", cid, U("question"), key="once")
        question, reply = (await (await chats.start("ann", cid, answer)).wait()).messages
        await chats.update_metadata("ann", cid, {"liked": True}, message_id=reply.id)
        async with chats.turn("ann", cid, instead_of=reply.id) as turn:
            turn.add(A("another"))
        copy = await chats.restore("bob", await chats.export("ann", cid))
        assert texts(await chats.get("bob", copy)) == [question.text, "another"]
        assert await chats.delete_all("ann") == 1
        clock.advance(10)
        await chats.purge_expired()
        assert (await chats.conversations("bob")).items == ()


@pytest.mark.parametrize(
    ("revoke", "named"),
    [
        (
            "DELETE ON actors_keys, actors_records FROM {role}",
            "DELETE on actors_keys, actors_records",
        ),
        ("ALL ON actors_store FROM {role}", "SELECT on actors_store; UPDATE on actors_store"),
        ("USAGE ON SEQUENCE actors_recency FROM {role}", "USAGE on the sequence actors_recency"),
        ("EXECUTE ON FUNCTION actors_erase_slice FROM PUBLIC", "EXECUTE on the functions"),
        ("USAGE ON SCHEMA public FROM PUBLIC", "USAGE on the schema public"),
    ],
)
async def test_a_missing_right_is_named_when_the_store_opens(limited, revoke, named):
    with pytest.raises(StoreError, match=f"the role lacks {named}"):
        await roomy(limited(f"REVOKE {revoke}")).__aenter__()


async def test_every_table_of_the_schema_has_its_rights_checked(limited, postgres):
    store = limited("REVOKE SELECT ON ALL TABLES IN SCHEMA public FROM {role}")
    with pytest.raises(StoreError, match="the role lacks SELECT on ") as refusal:
        await roomy(store).__aenter__()
    tables = postgres.sql(
        limited.url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    )
    assert sorted(re.findall(r"actors_\w+", str(refusal.value))) == sorted(tables.split())


@pytest.mark.thorough
@pytest.mark.parametrize("table", ["store", "conversations", "messages", "records"])
@pytest.mark.parametrize("migrate", [False, True])
async def test_row_level_security_with_no_policy_is_named_when_the_store_opens(
    limited, postgres, table, migrate
):
    store = limited(f"ALTER TABLE actors_{table} ENABLE ROW LEVEL SECURITY", migrate)
    with pytest.raises(StoreError, match=f"lacks a row-level security policy on actors_{table}"):
        await roomy(store).__aenter__()
    postgres.sql(limited.url, f"CREATE POLICY open ON actors_{table} USING (true)")
    async with roomy(store) as chats:
        await chats.add("ann", await chats.create("ann"), U("q"))


def documented_grants(role, schema="public"):
    page = (ROOT / "docs/start/production.md").read_text(encoding="utf-8")
    grants = "\n".join(line for line in page.splitlines() if line.startswith("GRANT "))
    return grants.replace("chat_worker", role).replace("SCHEMA public", f"SCHEMA {schema}")


@pytest.mark.parametrize("has_another_store", [False, True])
async def test_a_workers_role_uses_only_the_schema_that_its_url_names(
    postgres, postgres_url, has_another_store
):
    owner, worker = (f"role_{next(postgres.names)}" for _ in range(2))
    postgres.sql(
        postgres_url,
        f"CREATE ROLE {owner} LOGIN; CREATE ROLE {worker} LOGIN;"
        f"CREATE SCHEMA AUTHORIZATION {owner}",
    )
    async with roomy(PostgresStore(postgres_url.replace("tester", owner))):
        pass  # the tables go in "$user", which for the worker would be another schema
    postgres.sql(postgres_url, documented_grants(worker, owner))
    if has_another_store:
        async with roomy(PostgresStore(postgres_url)) as other:
            await other.add("ann", await other.create("ann"), U("another store's"))
        postgres.sql(postgres_url, documented_grants(worker))

    url = f"{postgres_url.replace('tester', worker)}?schema={owner}"
    async with roomy(PostgresStore(url, migrate=False)) as chats:
        ids = [await chats.create("ann") for _ in range(2)]
        for cid in ids:
            await chats.add("ann", cid, U("q"), key="k")
        await chats.delete("ann", ids[0])
        assert await chats.delete_all("ann") == 1
    count = "SELECT count(*) FROM {0}.actors_messages; SELECT count(*) FROM {0}.actors_records"
    assert postgres.sql(postgres_url, count.format(owner)).split() == ["0", "0"]
    if has_another_store:
        untouched = f"{count.format('public')}; SELECT conversations FROM actors_owner_counts"
        assert postgres.sql(postgres_url, untouched).split() == ["1", "0", "1"]


@pytest.mark.parametrize("grantee", ["{anon}", "PUBLIC"])
async def test_default_privileges_give_an_anonymous_role_nothing(postgres, postgres_url, grantee):
    anon, worker = (f"role_{next(postgres.names)}" for _ in range(2))
    postgres.sql(
        postgres_url,
        f"CREATE ROLE {anon} LOGIN; CREATE ROLE {worker} LOGIN;"
        + as_supabase_does(grantee.format(anon=anon)),
    )
    async with roomy(PostgresStore(postgres_url)):
        pass
    postgres.sql(postgres_url, documented_grants(worker))
    async with roomy(PostgresStore(postgres_url.replace("tester", worker))) as chats:
        await chats.add("ann", await chats.create("ann"), U("private"))
    assert postgres.sql(postgres_url, tables_open_to(anon)) == ""


def as_supabase_does(grantee):
    return "".join(
        f"ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON {kind} TO {grantee};"
        for kind in ("TABLES", "SEQUENCES", "FUNCTIONS")
    )


def tables_open_to(role):
    return f"""
        SELECT relname FROM pg_class WHERE relname ~ '^actors' AND relkind IN ('r', 'S')
        AND has_table_privilege('{role}', oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE')
    """


@pytest.mark.parametrize("keys", [None, [KEY]], ids=["plain", "encrypted"])
@pytest.mark.parametrize("part", ["metadata", "remembered", "body"])
async def test_a_damaged_conversation_blocks_nothing_of_its_owners(location, sql, keys, part):
    async with roomy(store_at(location, encryption_keys=keys)) as chats:
        damaged = await chats.create("ann", {"title": "secret"})
        await chats.add("ann", damaged, U("secret"))
        table = "messages" if part == "body" else "conversations"
        sql(f"UPDATE {{}}{table} SET {part} = substr({part}, 1, length({part}) - 2)")
        sound = await chats.create("ann", {"title": "sound"})
        await chats.add("ann", sound, U("sound"))

    async with roomy(store_at(location, encryption_keys=keys)) as chats:
        assert [item.id for item in (await chats.conversations("ann")).items] == [sound, damaged]
        found = await chats.conversations("ann", where={"title": "sound"})
        assert [item.id for item in found.items] == [sound]
        assert len((await chats.export("ann", sound))["messages"]) == 1
        for read in chats.get, chats.export:
            with pytest.raises(StoreError) as failure:
                await read("ann", damaged)
            assert "secret" not in everything_in(failure.value)
        assert await chats.delete_all("ann") == 2
    assert sql("SELECT count(*) FROM {}messages") == "0"


@pytest.mark.parametrize("keys", [None, [OTHER_KEY]], ids=["none", "another"])
async def test_a_wrong_key_is_not_taken_for_damage(location, keys):
    async with roomy(store_at(location, encryption_keys=[KEY])) as chats:
        await chats.create("ann", {"title": "secret"})
    with pytest.raises(EncryptionKeyMissing):
        await roomy(store_at(location, encryption_keys=keys)).__aenter__()
