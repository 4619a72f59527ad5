"""PostgreSQL's URLs as other tools write them, against a server with real TLS and passwords."""

import asyncio
import re
import shutil
import subprocess
from contextlib import closing, suppress
from urllib.parse import quote

import psutil
import pytest

from actors import StoreError
from actors.stores import PostgresStore
from tests.support import everything_in, free_port, missing, roomy, until
from tests.support.postgres import AS_USER, QUIET, PostgresServer

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])

RULES = """
host all tester 127.0.0.1/32 trust
hostssl all certified 127.0.0.1/32 trust clientcert=verify-ca
hostssl all all 127.0.0.1/32 scram-sha-256
"""


@pytest.fixture(scope="module")
def secure():
    """The user `app` must come with TLS and a password. The certificate is for 127.0.0.1."""
    if shutil.which("openssl") is None:
        missing("OpenSSL")
    with PostgresServer() as server:
        data = server.folder / "data"
        for name in "server", "stranger":
            command = (
                "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
                f" -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
                f" -keyout {name}.key -out {name}.crt"
            )
            subprocess.run(command.split(), cwd=data, check=True, **AS_USER, **QUIET)
        (data / "pg_hba.conf").write_text(RULES)
        server.sql(
            server.url(),
            """
            ALTER SYSTEM SET ssl = on;
            ALTER SYSTEM SET ssl_ca_file = 'stranger.crt';
            CREATE ROLE app LOGIN PASSWORD 'SECRET+/@';
            CREATE DATABASE chats OWNER app;
            CREATE ROLE certified LOGIN IN ROLE app;
            CREATE DATABASE closed;
            REVOKE CONNECT ON DATABASE closed FROM PUBLIC;
            """,
        )
        server.stop()
        server.start()
        yield server


def url_of(server, rest, password="SECRET%2B%2F%40", host="127.0.0.1"):
    rest = rest.format(data=server.folder / "data")
    return f"postgresql://app:{password}@{host}:{server.port}/{rest}"


async def assert_refused(url, cause):
    store, tasks, files = PostgresStore(url), asyncio.all_tasks(), psutil.Process().num_fds
    open_before = files()
    with pytest.raises(StoreError, match=cause) as caught:
        await roomy(store).__aenter__()
    assert "SECRET" not in everything_in(caught.value) + repr(vars(store))
    # asyncpg closes some sockets in a task, and one with TLS takes a last round trip.
    await until(lambda: asyncio.all_tasks() <= tasks and files() <= open_before)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "query",
    [
        # libpq
        "connect_timeout=10",
        "channel_binding=prefer&gssencmode=disable",
        "keepalives=1&keepalives_idle=30&client_encoding=utf8&target_session_attrs=read-write",
        "sslmode=verify-full&sslrootcert={data}/server.crt&connect_timeout=0",
        "requiressl=1&sslcertmode=allow",
        # SQLAlchemy, JDBC, node-postgres and Prisma
        "ssl=require&prepared_statement_cache_size=0",
        "ssl=true&currentSchema=public&ApplicationName=chat",
        "sslmode=no-verify",
        "schema=public&connection_limit=5&pool_timeout=2&sslaccept=accept_invalid_certs",
        # Supabase
        "sslmode=require&supa=base-pooler.x&pgbouncer=true",
    ],
)
async def test_other_clients_parameters_are_understood(secure, query):
    async with roomy(PostgresStore(url_of(secure, f"chats?{query}"))) as chats:
        await chats.create("ann")


async def test_sqlalchemys_url_without_tls_and_with_several_hosts(postgres):
    name = postgres.new_database().rsplit("/", 1)[1]
    hosts = f"host=127.0.0.1:{postgres.port}&host=127.0.0.1:{free_port()}"
    async with roomy(PostgresStore(f"postgresql+asyncpg://tester@/{name}?{hosts}&ssl=disable")):
        pass


@pytest.mark.parametrize(
    ("query", "schema"),
    [("schema=chat", "chat"), ("options=-c%20search_path%3Dchat", "chat"), ("schema=Chat", "Chat")],
)
async def test_the_url_can_choose_the_schema(postgres, query, schema):
    url = postgres.new_database()
    postgres.sql(url, 'CREATE SCHEMA chat; CREATE SCHEMA "Chat"')
    async with roomy(PostgresStore(f"{url}?{query}")):
        pass
    sql = "SELECT schemaname FROM pg_tables WHERE tablename = 'actors_store'"
    assert postgres.sql(url, sql) == schema


@pytest.mark.thorough
async def test_the_systems_certificates_can_be_the_roots(secure, monkeypatch):
    url, data = "chats?sslrootcert=system", secure.folder / "data"
    monkeypatch.setenv("SSL_CERT_FILE", str(data / "server.crt"))
    async with roomy(PostgresStore(url_of(secure, url))):
        pass
    await assert_refused(url_of(secure, url, host="localhost"), "TLS.*mismatch")
    monkeypatch.setenv("SSL_CERT_FILE", str(data / "stranger.crt"))
    await assert_refused(url_of(secure, url), "TLS.*not trusted")


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("chats?sslmode=disable", "requires TLS"),
        ("chats?sslmode=verify-full", "root certificate"),
        ("chats?sslmode=verify-full&ssl=true", "root certificate"),  # the weaker must not win
        ("chats?sslaccept=strict&sslmode=require", "not trusted"),
        ("chats?sslaccept=Strict", "not trusted"),  # a misspelling must not turn it off
        ("chats?sslmode=verify-ca&sslrootcert={data}/stranger.crt", "TLS.*not trusted"),
        ("chats?sslmode=verify-ca&sslrootcert={data}/absent.crt", "TLS file"),
        ("chats?sslmode=verify-ca&sslrootcert={data}/PG_VERSION", "TLS failed"),
        ("chats?no_such_thing=SECRET", "parameter"),
        ("chats?target_session_attrs=standby", "target_session_attrs"),
        ("closed", "permission to connect"),
        ("postgres", "permission to create the tables"),
    ],
)
async def test_a_tls_or_permission_failure_names_its_cause(secure, monkeypatch, rest, cause):
    monkeypatch.setenv("SSL_CERT_FILE", str(secure.folder / "data/stranger.crt"))
    monkeypatch.setenv("HOME", str(secure.folder))  # where there is no root certificate
    await assert_refused(url_of(secure, rest), cause)


@pytest.mark.parametrize(
    ("password", "cause"),
    [("SECRET", "password"), ("", "password"), ("SECRET/x", "percent-encode")],
    ids=["wrong", "absent", "not encoded"],
)
async def test_a_bad_password_is_named_and_never_quoted(secure, password, cause):
    await assert_refused(url_of(secure, "chats", password), cause)


async def test_a_server_without_tls_is_named(postgres):
    await assert_refused(postgres.url() + "?sslmode=require", "does not offer it")


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("channel_binding=require", "sslmode=verify-full&sslrootcert=system"),
        ("gssencmode=require", "sslmode=verify-full&sslrootcert=system"),
        ("require_auth=scram-sha-256", "sslmode=verify-full&sslrootcert=system"),
        ("requirepeer=SECRET", "socket"),
        ("sslcrldir=SECRET", "sslcrl"),
        ("sslidentity=SECRET.p12", "sslcert and sslkey"),
        ("hostaddr=127.0.0.1", "host"),
        ("connect_timeout=SECRET", "seconds"),
    ],
)
async def test_what_cannot_be_honoured_is_refused_rather_than_ignored(query, advice):
    with pytest.raises(ValueError, match=f"{query.partition('=')[0]}.*{advice}") as caught:
        PostgresStore(f"postgresql://app:SECRET@127.0.0.1/chats?{query}")
    assert "SECRET" not in everything_in(caught.value)


@pytest.mark.parametrize("query", ["ssl", "sslmode:require", "password=SECRET&SECRET"])
async def test_a_parameter_with_no_value_is_refused_rather_than_ignored(query):
    with pytest.raises(ValueError, match="name=value") as caught:
        PostgresStore(f"postgresql://app@127.0.0.1/chats?{query}")
    assert "SECRET" not in everything_in(caught.value)


async def test_an_unsupported_protection_that_the_environment_demands_is_refused(
    secure, monkeypatch
):
    monkeypatch.setenv("PGCHANNELBINDING", "require")
    with pytest.raises(ValueError, match="PGCHANNELBINDING"):
        PostgresStore(url_of(secure, "chats"))
    async with roomy(PostgresStore(url_of(secure, "chats?channel_binding=prefer"))):
        pass  # the URL overrides the environment, as in libpq


async def test_the_advice_for_neons_url_gives_a_verified_connection(secure, monkeypatch):
    neons = url_of(secure, "chats?sslmode=require&channel_binding=require")
    with pytest.raises(ValueError, match="channel_binding") as caught:
        PostgresStore(neons)
    [advice] = re.findall(r"sslmode=\S+", str(caught.value))
    url = neons.replace("channel_binding=require", advice)
    monkeypatch.setenv("SSL_CERT_FILE", str(secure.folder / "data/server.crt"))
    async with roomy(PostgresStore(url)):
        pass
    monkeypatch.setenv("SSL_CERT_FILE", str(secure.folder / "data/stranger.crt"))
    await assert_refused(url, "not trusted")


@pytest.mark.parametrize("more", ["", "&sslaccept=strict", "&sslkey={data}/stranger.key"])
async def test_prismas_sslcert_is_refused_with_what_to_write(secure, monkeypatch, more):
    monkeypatch.setenv("SSL_CERT_FILE", str(secure.folder / "data/stranger.crt"))
    url = url_of(secure, "chats?sslmode=require&sslcert={data}/server.crt" + more)
    await assert_refused(url, "Prisma.*write sslrootcert")
    async with roomy(PostgresStore(url.replace("sslcert", "sslrootcert"))):
        pass


async def test_libpqs_sslcert_is_the_clients_certificate(secure):
    url = url_of(secure, "chats?user=certified&sslmode=require")
    await assert_refused(url, "refused the user")
    data = secure.folder / "data"
    async with roomy(PostgresStore(url_of(secure, "chats"))):
        pass  # so that the tables belong to `app`, which the other tests need
    async with roomy(
        PostgresStore(f"{url}&sslcert={data}/stranger.crt&sslkey={data}/stranger.key")
    ):
        pass


@pytest.mark.thorough
@pytest.mark.parametrize(
    "url",
    [
        "tester@127.0.0.1:{port}/absent?dbname={name}",
        "tester@127.0.0.1:{port}/?dbname={name}",
        "nobody@127.0.0.1:{port}/{name}?user=tester",
        "tester@127.0.0.1:{closed}/{name}?port={port}",
        "tester@127.0.0.1/{name}?port={port}",
        "tester@:{port}/{name}?host=127.0.0.1",
        "tester@127.0.0.1:{closed},127.0.0.1:{port}/{name}",
        "tester@[::ffff:127.0.0.1]:{port}/{name}",
        "tester@/{name}?host=::ffff:127.0.0.1&port={port}",
        "tester:a#b@127.0.0.1:{port}/{name}",
    ],
)
async def test_a_url_leads_to_the_database_that_psql_finds(
    postgres, postgres_url, monkeypatch, url
):
    name, closed = postgres_url.rsplit("/", 1)[1], free_port()
    monkeypatch.setenv("PGPORT", str(closed))
    url = "postgresql://" + url.format(port=postgres.port, closed=closed, name=name)
    assert postgres.sql(url, "SELECT current_database()") == name
    async with roomy(PostgresStore(url)) as chats:
        cid = await chats.create("ann")
    async with roomy(PostgresStore(postgres_url)) as chats:
        assert await chats.get("ann", cid) == ()


async def test_a_password_parameter_overrides_the_one_before_the_host(secure):
    async with roomy(PostgresStore(url_of(secure, "chats?password=SECRET%2B%2F%40", "wrong"))):
        pass


@pytest.mark.parametrize(
    "url", ["127.0.0.1:{port}/{name}?host={folder}", "{encoded}:{port}/{name}"]
)
async def test_a_sockets_folder_can_be_the_host(postgres, postgres_url, url):
    """Nothing listens on that port but the socket, which leads to the server."""

    async def pump(reader, writer):
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)

    async def relay(reader, writer):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", postgres.port)
        await asyncio.gather(pump(reader, to_server), pump(from_server, writer))

    name, port, folder = postgres_url.rsplit("/", 1)[1], free_port(), str(postgres.folder)
    url = url.format(port=port, name=name, folder=folder, encoded=quote(folder, safe=""))
    tasks = asyncio.all_tasks()
    async with await asyncio.start_unix_server(relay, f"{folder}/.s.PGSQL.{port}"):
        async with roomy(PostgresStore(f"postgresql://tester@{url}")) as chats:
            await chats.create("ann")
        await until(lambda: asyncio.all_tasks() <= tasks)


async def test_a_hash_in_the_url_does_not_hide_the_demand_for_tls(postgres):
    await assert_refused(postgres.url() + "#1?sslmode=require", "does not offer it")
