"""A fake model behind a real OpenAI-compatible socket. The question chooses what it does."""

import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


class FakeModel(ThreadingHTTPServer):
    """It echoes, but waits on "stall", never stops on "flood" and breaks off on "fail"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.open_streams, self.sent = [], set(), 0
        self.environment = {
            "OPENAI_BASE_URL": f"http://127.0.0.1:{self.server_port}/v1",
            "OPENAI_API_KEY": "none",
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        self.server.open_streams.add(self)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        with suppress(OSError):
            self.answer(request)
        self.server.open_streams.remove(self)

    def answer(self, request):
        question = request["messages"][-1]["content"]
        self.say("You said: ")
        if question.startswith("stall"):
            self.rfile.read(1)  # returns once the client hangs up
        elif question.startswith("fail"):
            self.event(json.dumps({"error": {"message": f"cannot answer {question}"}}))
        while question == "flood":
            self.say("x" * 50_000)
        self.say(question)
        self.event("[DONE]")

    def say(self, text):
        self.event(json.dumps({"choices": [{"index": 0, "delta": {"content": text}}]}))
        self.server.sent += 1

    def event(self, data):
        self.wfile.write(f"data: {data}\n\n".encode())

    def log_message(self, *_):
        pass


class Recorder(FakeModel):
    """Relays to a real model, and notes how many tokens it counted in each prompt."""

    def __init__(self, url):
        super().__init__()
        self.RequestHandlerClass, self.url, self.prompt_tokens = Relay, url, []


class Relay(Handler):
    def answer(self, request):
        request = request | {"stream_options": {"include_usage": True}}
        reply = httpx.post(f"{self.server.url}/chat/completions", json=request, timeout=120)
        self.server.prompt_tokens.append(
            int(re.findall(r'"prompt_tokens": ?(\d+)', reply.text)[-1])
        )
        self.wfile.write(reply.content)
