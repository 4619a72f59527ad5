"""The README's back end, the first server, and the guides to `ChatAPI`, as they are written."""

import json
import re
import shlex
import sys
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from anthropic import AsyncAnthropic
from starlette.responses import Response

from tests.support.examples import ROOT, load
from tests.support.scripted import Answer, Call, ScriptedModel, Think
from tests.web.support import by_header, client_of, echo, frames, mounted, question, text_of


@pytest.fixture
def model(monkeypatch):
    with ScriptedModel() as model:
        for name, value in model.environment.items():
            monkeypatch.setenv(name, value)
        yield model


@pytest.fixture
def guide():
    return load("docs/guides/web.md")


@asynccontextmanager
async def started(app, user="ann"):
    async with app.router.lifespan_context(app), client_of(app, user) as web:
        yield web


async def test_the_readmes_back_end_runs_a_refund_once_after_a_restart_and_an_approval(
    model, monkeypatch, tmp_path
):
    async def run_tool(name, arguments):
        runs.append((name, arguments))
        return "ok"

    runs, options = [], {"model": "scripted", "max_tokens": 100}
    myapp = SimpleNamespace(MODEL=options, current_user=by_header, run_tool=run_tool)
    monkeypatch.setitem(sys.modules, "myapp", myapp)
    monkeypatch.chdir(tmp_path)
    model.script(Answer(Call("find")), Answer(Call("refund", {"order": 7})), Answer("Refunded."))

    async with started(load("README.md").app) as web:
        assert "tool-approval-request" in [chunk["type"] for chunk in await web.ask("Refund it")]
    assert runs == [("find", {})]

    async with started(load("README.md").app) as web:
        messages = await web.read("/chat/trip")
        refund = messages[-1]["parts"][-1]
        refund["state"], refund["approval"]["approved"] = "approval-responded", True
        for _ in range(2):  # a double click
            body = {"id": "trip", "messages": messages, "messageId": messages[-1]["id"]}
            assert "Refunded." in "".join(
                chunk.get("delta", "") for chunk in frames(await web.post("/chat", json=body))
            )
        assert await web.texts() == ["Refund it", "Refunded."]
    assert runs == [("find", {}), ("refund", {"order": 7})]
    assert model.requests[-1]["messages"][-1]["content"][0]["type"] == "tool_result"


async def test_the_first_server_answers_the_commands_on_its_page(model):
    page = (ROOT / "docs/start/server.md").read_text(encoding="utf-8").replace("\\\n", "")
    ask, *others = map(shlex.split, re.findall(r"^curl .*", page, flags=re.M))

    async def curl(words):
        [url] = [word for word in words if word.startswith("http://")]
        headers = [words[words.index("-H") + 1].split(": ")]
        body = json.loads(words[-1]) if "--json" in words else None
        method = "POST" if body or "POST" in words else "GET"
        return await web.request(method, url, headers=headers, json=body)

    model.script(Answer("Rome"))
    async with started(load("docs/start/server.md").app, user=None) as web:
        first, repeated = await curl(ask), await curl(ask)
        history, stream, stop, listing = [await curl(words) for words in others]
    for response in first, repeated, stream:
        assert "".join(chunk.get("delta", "") for chunk in frames(response)) == "Rome"
    assert [text_of(message) for message in history.json()] == ["Where to?", "Rome"]
    assert (stop.json(), listing.json()["items"][0]["title"]) == (False, "Where to?")
    assert len(model.requests) == 1


async def test_the_guides_starlette_app_knows_a_user_by_the_session(guide, chats):
    async def login(request):
        request.session["user"] = "ann"
        return Response()

    app = guide.starlette_app(chats, echo, None, "secret")
    app.add_route("/login", login)
    async with client_of(app, user=None) as web:
        web.base_url = "https://site/api"
        assert (await web.get("/chat")).status_code == 401
        await web.get("https://site/login")
        await web.ask("Hi")
    assert len((await chats.conversations("ann")).items) == 1


async def test_the_guides_fastapi_app_takes_a_token_from_the_front_end_that_it_names(guide, chats):
    async def verify(token):
        return {"good": "ann"}.get(token)

    async def status(token, origin="https://app.example.com"):
        headers = {"origin": origin} | ({"authorization": f"Bearer {token}"} if token else {})
        body = {"id": "trip", "messages": [question("Hi")]}
        return (await web.post("/chat", json=body, headers=headers)).status_code

    app = guide.fastapi_app(chats, echo, None, verify)
    guide.allow_front_end(app)
    async with client_of(app, user=None) as web:
        assert [await status(token) for token in (None, "bad", "good")] == [401, 401, 200]
        assert await status("good", "https://blog.example.com") == 403


async def test_the_guide_shows_reasoning_and_hides_one_tools_results(guide, chats, model):
    async def answer(turn):
        request = {"model": "scripted", "max_tokens": 100, "messages": turn.prompt()}
        await turn.relay(client.messages.stream(**request))
        for call in turn.open_calls:
            turn.add_result(call, f"from {call.name}")

    model.script(Answer(Think("Hm"), Call("look_up_customer"), Call("weather")))
    api = guide.with_reasoning(chats, answer, by_header)
    async with AsyncAnthropic() as client, client_of(api, prefix="") as web:
        await web.ask("Hi")
        _, *parts = (await web.read("/chat/trip"))[1]["parts"]
    shown = [part.get("text") or part["output"] for part in parts]
    assert shown == ["Hm", "[REDACTED]", "from weather"]


async def test_a_copy_and_a_share_that_are_given_names_are_served(web, chats):
    await web.ask("Hi")
    recipes, id = load("docs/guides/chat-product.md"), await chats.get_or_create("ann", "trip")
    await recipes.copy(chats, "ann", id, "copy")
    await recipes.share(chats, "ann", id, (await web.read("/chat/trip"))[1]["id"], "bob", "shared")
    async with client_of(mounted(chats), user="bob") as bob:
        assert await web.texts("copy") == await bob.texts("shared") == ["Hi", "You said Hi"]
