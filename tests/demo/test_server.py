"""The demo's flags, limits and cookie."""

import subprocess
import sys

import httpx
import pytest

from tests.demo.client import Client
from tests.support import PATIENCE
from tests.support.server import serving


@pytest.fixture
def client(site, script):
    with Client(site) as client:
        yield client


def test_the_model_is_sent_the_system_text_and_the_last_three_turns(client, script):
    for n in range(5):
        assert client.ask(f"SECRET {n}")[-1]["type"] == "finish"
    system, *dialogue = script.requests[-1]["messages"]
    assert system == {"role": "system", "content": "You are a helpful assistant. Answer briefly."}
    assert [message["content"] for message in dialogue[::2]] == [f"SECRET {n}" for n in range(1, 5)]
    assert script.requests[-1]["max_tokens"] == 600
    assert len(client.said()) == 10


def test_a_question_over_2000_characters_is_refused_before_the_model_is_called(client, script):
    assert client.post_question("x" * 2001).status_code == 422
    assert script.requests == []
    assert client.ask("🙂" * 2000)[-1]["type"] == "finish"


def test_a_visitor_has_at_most_twenty_chats(client):
    statuses = [client.put(f"chat/{n}").status_code for n in range(21)]
    assert statuses == [201] * 20 + [429]


def test_only_the_signed_cookie_says_who_is_asking(site, client):
    client.ask("mine")
    [(name, value)] = client.cookies.items()
    for cookies in None, {name: value.rsplit(".", 1)[0] + ".forged"}:
        with Client(site, cookies) as stranger:
            assert stranger.get("chat").json()["items"] == stranger.said() == []
            assert stranger.delete("chat/trip").status_code == 404
    assert client.get("chat", headers={"host": "elsewhere.test"}).status_code == 400
    assert client.delete("chat/trip").status_code == 204


def test_two_demos_on_two_ports_each_know_their_visitor(site, stand_in):
    with httpx.Client(timeout=PATIENCE) as one_jar:
        urls = [f"{server.url}/api/chat/trip" for server in (site, stand_in)]
        assert [one_jar.put(url).status_code for url in urls * 2] == [201, 201, 200, 200]


def test_a_browser_checks_the_scripts_again_and_stores_nothing_else(site):
    for path, caching in (
        ("/", "no-store"),
        ("/api/chat", "no-store"),
        ("/static/app.js", "no-cache"),
    ):
        assert httpx.get(site.url + path, timeout=PATIENCE).headers["cache-control"] == caching


@pytest.mark.thorough
def test_a_visitor_keeps_chats_across_workers_and_a_restart(tmp_path, location):
    command = ["actors.demo", "--store", location, "--workers", "2", "--log"]
    with serving(command, tmp_path) as server, Client(server) as client:
        client.ask("SECRET")
    with serving(command, tmp_path) as server, Client(server, client.cookies) as client:
        client.ask("second")
        answer = client.said()[-1]
        assert "turn_ended" in server.output()
        assert "SECRET" not in server.output()
    assert all(part in answer for part in ("stand-in", "4 messages", "SECRET", "second"))


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--store", "none/chats.db"], "folder is missing"),
        (["--store", "memory", "--workers", "2"], "cannot share memory"),
        (["--max-answer", "0"], "at least 1"),
    ],
)
def test_a_bad_command_line_gets_its_cause_and_no_traceback(tmp_path, arguments, cause):
    command = [sys.executable, "-m", "actors.demo", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
