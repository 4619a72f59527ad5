"""The scripted model's socket."""

import json
import threading
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.scripted import anthropic, chat, gemini, responses

APIS = {
    "openai-chat": chat,
    "openai-responses": responses,
    "anthropic": anthropic,
    "gemini": gemini,
}
_PATHS = {"/chat/completions": chat, "/responses": responses, "/messages": anthropic}


class ScriptedModel(ThreadingHTTPServer):
    """`stalled` has the requests that are waiting for their clients to hang up."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answers, self.requests, self.stalled = deque(), [], set()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.environment = {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "none",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "none",
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GEMINI_API_KEY": "none",
        }

    def script(self, *answers):
        """Forget what came before, and give these to the next requests."""
        self.answers, self.requests, self.stalled = deque(answers), [], set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # whose chunks let a client tell a cut from an end
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        path = self.path.partition("?")[0]
        api = next((api for ending, api in _PATHS.items() if path.endswith(ending)), gemini)
        with suppress(OSError):
            if not self.server.answers:
                self.send_json(400, {"error": {"message": "the script has no answer left"}})
            elif request.get("stream") or path.endswith(":streamGenerateContent"):
                self.stream(api, self.server.answers.popleft())
            else:
                self.send_json(200, api.response(self.server.answers.popleft()))

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()

    def send_json(self, status, value):
        body = json.dumps(value).encode()
        self.begin(status, {"content-type": "application/json", "content-length": len(body)})
        self.wfile.write(body)

    def stream(self, api, answer):
        events = list(api.events(answer) if answer.events is None else answer.events)
        events = events[: answer.after] + ([api.ERROR] if answer.fault == "error" else [])
        frames = [_frame(event) for event in events]
        if api is chat and answer.fault is None:
            frames.append(b"data: [DONE]\n\n")
        body = b"".join(b"%x\r\n%s\r\n" % (len(frame), frame) for frame in frames)
        self.begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        if answer.fault == "stall":
            self.stall(body)
        else:
            self.wfile.write(body if answer.fault == "cut" else body + b"0\r\n\r\n")

    def stall(self, body):
        stalled = self.server.stalled
        stalled.add(self)
        try:
            self.wfile.write(body)
            self.rfile.read(1)  # returns once the client hangs up
        finally:
            stalled.remove(self)

    def log_message(self, *_):
        pass


def _frame(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()
