"""The providers' real clients hold one conversation with a fake model on a loopback socket."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import openai
import pytest
from google import genai

from tests.history.providers import Anthropic, Chat, Gemini, Responses
from tests.history.test_sdks import completion, reply
from tests.support import U, roomy
from tests.support.examples import load

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])

ROUTES = {
    "/chat/completions": (Chat, "messages"),
    "/responses": (Responses, "input"),
    "/v1/messages": (Anthropic, "messages"),
    "/v1/models/m:generateContent": (Gemini, "contents"),
}


class Handler(BaseHTTPRequestHandler):
    """Thinks and calls a tool when it is asked a question, and answers when it has a result."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path not in ROUTES:
            self.send_error(404)
            return
        p, key = ROUTES[self.path]
        sent = request[key]
        self.server.requests.append((p, sent))
        number = len(self.server.requests)
        if "result" in json.dumps(sent[-1]):
            said = p.say("assistant", f"answer{number}")
        else:
            said = p.call("call_0", arguments=json.dumps({"x": f"argument{number}"}))
        body = json.dumps(self.wrapped(p, said)).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def wrapped(self, p, said):
        [message], [thought] = said, p.think(f"thought of {p.format}")
        if p is Chat:
            return completion(message)
        if p is Responses:
            if "role" in message:
                text = {"type": "output_text", "text": message["content"], "annotations": []}
                message |= {
                    "type": "message",
                    "id": "msg_1",
                    "status": "completed",
                    "content": [text],
                }
            return {"output": [thought, message]}
        if p is Anthropic:
            return reply(message | {"content": thought["content"] + message["content"]})
        return {
            "candidates": [{"content": message | {"parts": thought["parts"] + message["parts"]}}]
        }

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
async def chats():
    async with roomy() as chats:
        yield chats


@pytest.fixture
async def clients(server):
    url = f"http://127.0.0.1:{server.server_port}"
    options = {"base_url": url, "api_version": "v1"}
    with genai.Client(vertexai=False, api_key="none", http_options=options) as google:
        async with (
            openai.AsyncOpenAI(api_key="none", base_url=url) as gpt,
            anthropic.AsyncAnthropic(api_key="none", base_url=url) as claude,
            google.aio,
        ):
            yield gpt, claude, google


async def ask(clients, p, turn):
    """Send the turn's prompt with that provider's client, and return what there is to add."""
    (gpt, claude, google), sent = clients, turn.prompt(format=p.format)
    if p is Chat:
        return [(await gpt.chat.completions.create(model="m", messages=sent)).choices[0].message]
    if p is Responses:
        return (await gpt.responses.create(model="m", input=sent)).output
    if p is Anthropic:
        return [await claude.messages.create(model="m", max_tokens=9, messages=sent)]
    got = await google.aio.models.generate_content(model="m", contents=sent)
    return [got.candidates[0].content]


async def test_a_tool_using_conversation_changes_provider_every_turn(chats, cid, server, clients):
    order = [Chat, Anthropic, Gemini, Responses]
    turns = [(p, p) for p in order] + [(Anthropic, Gemini), (Responses, Anthropic), (Gemini, Chat)]
    marks = []
    for n, (caller, finisher) in enumerate(turns):
        async with chats.turn("ann", cid) as turn:
            turn.add(U(f"question{n}"))
            turn.add(*await ask(clients, caller, turn))
            turn.add(*json.loads(json.dumps(caller.result("call_0")).replace("done", f"result{n}")))
            turn.add(*await ask(clients, finisher, turn))
        marks += [f"question{n}", f"argument{2 * n + 1}", f"result{n}", f"answer{2 * n + 2}"]

    assert [p for p, _ in server.requests] == [p for pair in turns for p in pair]
    for number, (p, sent) in enumerate(server.requests):
        p.check(sent)
        text = json.dumps(sent)
        assert (
            re.findall(r"(?:question|argument|result|answer)\d+", text) == marks[: 2 * number + 1]
        )
        assert set(re.findall(r"thought of ([\w-]+)", text)) <= {p.format}
    last_to_gemini = server.requests[-2][1]
    assert "c2lnbmVk" in json.dumps(last_to_gemini)  # its own signature, by way of bytes


async def test_the_manuals_example_falls_back_to_another_provider(chats, cid, server, clients):
    _, claude, google = clients
    failing = claude.with_options(base_url=f"http://127.0.0.1:{server.server_port}/down")
    ask = load("docs/guides/providers.md", "Fall back to another provider").ask
    assert await ask(chats, "ann", cid, "result", claude, google, "mm") == "answer1"
    assert await ask(chats, "ann", cid, "result", failing, google, "mm") == "answer2"
    asked = Gemini.say("user", "result")
    assert server.requests[1] == (Gemini, asked + Gemini.say("assistant", "answer1") + asked)
