import json

import httpx
import pytest

from actors import Supervisor
from tests.support import PATIENCE
from tests.support.server import serving
from tests.web.support import client_of, mounted


@pytest.mark.thorough
def test_changes_tell_only_of_the_users_own_chats_and_end_cleanly_at_shutdown(tmp_path):
    def client(user):
        return httpx.Client(base_url=f"{server.url}/api", cookies={"user": user}, timeout=PATIENCE)

    with (
        serving(["uvicorn", "tests.web.app:app"], tmp_path) as server,
        client("ann") as ann,
        client("bob") as bob,
        ann.stream("GET", "/changes") as stream,
    ):
        events = (json.loads(line[6:]) for line in stream.iter_lines() if line[:6] == "data: ")
        assert next(events) == {"conversation_id": None}
        bob.put("/chat/trip")
        own = {"conversation_id": ann.put("/chat/trip").json()["conversation_id"]}
        assert next(events) == own
        ann.delete("/chat/trip")
        assert next(events) == own

        server.terminate()
        assert all(event == own for event in events)  # a stream that was cut would raise
        server.wait(PATIENCE)
        assert "shutdown complete" in server.output() and "Traceback" not in server.output()


async def test_changes_are_an_empty_stream_while_the_supervisor_is_away_so_a_browser_retries():
    async with client_of(mounted(Supervisor())) as web:
        response = await web.get("/changes")
    assert (response.status_code, response.text) == (200, "")
    assert response.headers["content-type"].startswith("text/event-stream")


async def test_changes_for_an_owner_that_is_not_valid_are_a_400(chats):
    async with client_of(mounted(chats), user="x" * 201) as web:
        assert (await web.get("/changes")).status_code == 400
