"""The page on production, followed step by step with real uvicorn and PostgreSQL."""

import re

import anyio
import httpx
import pytest

from tests.support import PATIENCE, eventually, roomy, store_at
from tests.support.examples import ROOT
from tests.support.server import events, serving

PAGE = (ROOT / "docs/start/production.md").read_text(encoding="utf-8")
UVICORN = ["uvicorn", "tests.docs.production:app", "--host", "127.0.0.1"]
http = httpx.Client(headers={"user": "ann", "connection": "close"}, timeout=PATIENCE)


def migrate(url):
    async def run():
        async with roomy(store_at(url)):
            pass

    anyio.run(run)


@pytest.fixture
def worker_url(postgres):
    """A migrated database, for a role that has the page's rights and no others."""
    url = postgres.new_database()
    role = f"worker_{next(postgres.names)}"
    migrate(url)
    [grants] = re.findall(r"```sql\n(.*?)```", PAGE, flags=re.S)
    postgres.sql(
        url,
        f"""
        CREATE ROLE {role} LOGIN;
        REVOKE ALL ON SCHEMA public FROM PUBLIC;
        REVOKE ALL ON ALL FUNCTIONS IN SCHEMA public FROM PUBLIC;
        {grants.replace("chat_worker", role)}
        """,
    )
    return url.replace("tester", role)


def test_a_worker_serves_and_is_ready_only_while_the_database_answers(
    postgres, worker_url, model, tmp_path
):
    def admit(allowed):
        name = worker_url.rsplit("/", 1)[1]
        postgres.sql(postgres.url(), f"ALTER DATABASE {name} ALLOW_CONNECTIONS {allowed}")
        ending = f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
        postgres.sql(postgres.url(), ending)

    def ready():
        return http.get(f"{worker.url}/ready").status_code

    with serving(UVICORN, tmp_path, model.environment | {"DATABASE_URL": worker_url}) as worker:
        assert ready() == 200
        admit(False)
        eventually(lambda: ready() == 503)
        admit(True)
        eventually(lambda: ready() == 200)

        url = f"{worker.url}/chats/holiday"
        with http.stream("POST", url, json={"text": "stall", "key": "1"}) as response:
            stream = events(response)
            (_, start), said = next(stream), next(stream)
            assert http.post(f"{worker.url}/chats/{start['conversation_id']}/stop").json() is True
            [(_, end)] = stream
    assert (said, end["reason"], len(end["message_ids"])) == (("text", "You said: "), "stopped", 2)
