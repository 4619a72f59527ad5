"""The page on production, followed step by step with real uvicorn and PostgreSQL."""

import re
import subprocess
import sys

import httpx
import pytest

from actors import StoreError
from tests.support import PATIENCE, eventually, roomy, store_at
from tests.support.examples import ROOT
from tests.support.server import serving
from tests.web.support import question, text_of

PAGE = (ROOT / "docs/start/production.md").read_text(encoding="utf-8")
GRANTS = re.findall(r"^GRANT .*", PAGE, flags=re.M)
UVICORN = ["uvicorn", "tests.docs.production:app", "--host", "127.0.0.1"]
http = httpx.Client(headers={"user": "ann", "connection": "close"}, timeout=PATIENCE)


@pytest.fixture(scope="module")
def url(postgres):
    """A migrated database, in which a new role has no rights at all."""
    url = postgres.new_database()
    subprocess.run([sys.executable, "-m", "actors", "migrate", url], cwd=ROOT, check=True)
    for what in "SCHEMA public", "ALL FUNCTIONS IN SCHEMA public":
        postgres.sql(url, f"REVOKE ALL ON {what} FROM PUBLIC")
    return url


def as_new_role(postgres, url, grants):
    role = f"worker_{next(postgres.names)}"
    postgres.sql(url, f"CREATE ROLE {role} LOGIN;" + "".join(grants).replace("chat_worker", role))
    return url.replace("tester", role)


@pytest.mark.thorough
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("withheld", GRANTS)
async def test_each_right_is_needed_and_a_worker_names_the_one_it_lacks(postgres, url, withheld):
    url = as_new_role(postgres, url, [grant for grant in GRANTS if grant != withheld])
    with pytest.raises(StoreError, match="lacks .*" + re.findall(r"\w+", withheld)[1]):
        async with roomy(store_at(url, migrate=False)):
            pass


@pytest.mark.thorough
def test_a_worker_is_ready_only_while_the_database_answers_and_then_serves(
    postgres, url, model, tmp_path
):
    def admit(allowed):
        name = url.rsplit("/", 1)[1]
        postgres.sql(postgres.url(), f"ALTER DATABASE {name} ALLOW_CONNECTIONS {allowed}")
        ending = f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
        postgres.sql(postgres.url(), ending)

    def ready():
        return http.get(f"{worker.url}/ready").status_code

    environment = model.environment | {"DATABASE_URL": as_new_role(postgres, url, GRANTS)}
    with serving(UVICORN, tmp_path, environment) as worker:
        assert ready() == 200
        admit(False)
        eventually(lambda: ready() == 503)
        admit(True)
        eventually(lambda: ready() == 200)

        chat, body = f"{worker.url}/api/chat", {"id": "holiday", "messages": [question("stall")]}
        with http.stream("POST", chat, json=body) as response:
            lines = response.iter_lines()
            assert any("You said: " in line for line in lines)
            assert http.post(f"{chat}/holiday/stop").json() is True
            assert "data: [DONE]" in list(lines)
        _, answer = http.get(f"{chat}/holiday").json()
    assert (text_of(answer), answer["metadata"]) == ("You said: ", {"interrupted": True})
