"""What an operator relies on: `ping`, `migrate=False`, a role's rights, and damage."""

import re

import pytest

from actors import StoreError, SupervisorClosed
from actors.stores import PostgresStore
from tests.support import A, U, everything_in, roomy, store_at, texts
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
        sql("UPDATE {}store SET format = 99" if "://" in location else "PRAGMA user_version = 99")
        with pytest.raises(StoreError, match="format 99"):
            await chats.ping()


async def test_without_migrate_a_new_database_is_left_empty(location, postgres, tmp_path):
    with pytest.raises(StoreError, match=r"no such file|python -m actors migrate"):
        await roomy(store_at(location, migrate=False)).__aenter__()
    assert not list(tmp_path.iterdir())
    if "://" in location:
        assert postgres.sql(location, "SELECT to_regclass('actors_store')") == ""


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
async def test_without_migrate_format_1_is_refused_until_another_has_migrated(old_store, kind):
    old = old_store(kind)
    for _ in range(2):
        with pytest.raises(StoreError, match=r"has format 1.*python -m actors migrate"):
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

    def store(revoke=""):
        postgres.sql(url, f"CREATE ROLE {role} LOGIN; {ROWS_ONLY} {revoke}".format(role=role))
        return PostgresStore(url.replace("tester@", f"{role}@"), migrate=False)

    store.url = url
    return store


async def test_a_role_that_can_only_read_and_write_rows_can_do_everything(limited, clock):
    async def answer(turn):
        await turn.receive()
        yield "answer"

    never_needed = """
        REVOKE INSERT, DELETE ON actors_store FROM {role};
        REVOKE UPDATE, DELETE ON actors_events FROM {role};
        REVOKE UPDATE ON actors_posts FROM {role};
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
            "DELETE ON actors_posts, actors_replies FROM {role}",
            "DELETE on actors_posts, actors_rep",
        ),
        ("ALL ON actors_store FROM {role}", "SELECT on actors_store; UPDATE on actors_store"),
        ("USAGE ON SEQUENCE actors_recency FROM {role}", "USAGE on the sequence actors_recency"),
        ("EXECUTE ON FUNCTION actors_erase FROM PUBLIC", "EXECUTE on the functions"),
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
    async with roomy(store_at(location, encryption_keys=keys)) as chats:
        with pytest.raises(StoreError, match="encryption_keys"):
            await chats.conversations("ann")
