"""The fake model, with more ways to answer and to go wrong. The question's first word chooses."""

import json
import threading
from contextlib import suppress

from tests.support import PATIENCE
from tests.support.model import FakeModel, Handler

KEY = "sk-SECRET"
REFUSALS = {  # as Ollama and Mistral word them
    "no-tools": ("tools", "the model does not support tools"),
    "no-usage": ("stream_options", "stream_options: Extra inputs are not permitted"),
}


class ScriptedModel(FakeModel):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = Script
        self.environment["OPENAI_API_KEY"] = KEY
        self.may_go_on = threading.Event()  # for "hold"
        self.is_down = False  # whatever the question


def last_text(request):
    content = request["messages"][-1]["content"]
    return content if isinstance(content, str) else content[-1].get("text", "a file")


class Script(Handler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        self.server.open_streams.add(self)
        with suppress(OSError):
            self.answer(request)
        self.server.open_streams.remove(self)

    def begin(self, status, more=""):
        head = f"HTTP/1.0 {status} OK\r\ncontent-type: text/event-stream\r\n{more}\r\n"
        self.wfile.write(head.encode())

    def refuse(self, status, words):
        self.begin(status)
        self.wfile.write(json.dumps({"error": {"message": words}}).encode())

    def answer(self, request):
        question = last_text(request)
        word, _, rest = question.partition(" ")
        if self.server.is_down:
            self.refuse(503, "down")
        elif word == "status":  # as real endpoints do, it quotes what it was sent
            self.refuse(int(rest[:3]), f"{question} {KEY}")
        elif word in REFUSALS and REFUSALS[word][0] in request:
            self.refuse(400, REFUSALS[word][1])
        elif word == "mute":
            self.rfile.read(1)  # returns once the client hangs up
        else:
            self.begin(200, "content-length: 100000\r\n" if word == "break" else "")
            if reason := self.stream(request, word, rest, question):
                self.delta({}, reason)
                usage = {"prompt_tokens": 11, "completion_tokens": 7}
                if "stream_options" in request:
                    self.event(json.dumps({"choices": [], "usage": usage}))
                self.event("[DONE]")

    def stream(self, request, word, rest, question):
        """Returns the finish reason, if there is to be one."""
        if request["messages"][1]["content"] == "loop":
            word, rest = "call", "get_time {}"
        match word:
            case "say":
                self.say(rest)
            case "hold":
                self.say("You said: ")
                self.wait()
                self.say(question)
            case "hold-and-fail":
                self.say("You said: ")
                self.wait()
                self.event(json.dumps({"error": {"message": "no"}}))
            case '{"notes":':  # a request for a summary, which is held too
                first = json.loads(question)["messages"][0][1]
                self.wait()
                self.say(f"Notes on {first}" * (1000 if first.startswith("ramble") else 1))
            case "lines":
                self.say("line\n" * 80)
                self.wait()
                self.say("line\n" * 80 + "end")
            case "ponder":
                self.delta({"reasoning_content": "Let me <b>see</b>."})
                self.wait()
                self.say("Yes.")
            case "think":
                for _ in self.ticks(int(rest)):
                    self.delta({"reasoning_content": "hm"})
                self.say("Yes.")
            case "call":
                name, _, arguments = rest.partition(" ")
                function = {"name": name, "arguments": arguments}
                self.delta({"tool_calls": [{"index": 0, "id": "call_1", "function": function}]})
                return "tool_calls"
            case "early" | "break" | "length" | "content_filter":
                self.say("Half an")
                return None if word in ("early", "break") else word
            case "half-emoji":
                self.say("Smile \ud83d")
                self.rfile.read(1)
            case "nothing":
                return None
            case "blank":
                self.say(" ")
            case "garbage":
                self.event(f"<html>{question}")
            case "number":
                self.delta({"content": 5})
            case "fail":
                self.say("You said: ")
                self.event(json.dumps({"error": {"message": f"cannot answer {question}"}}))
            case "flood":
                while True:
                    self.say("x" * 3000)
            case "keep-alive":
                for _ in self.ticks(PATIENCE * 2):
                    self.wfile.write(b": keep-alive\n\n")
                    self.say("")
            case "raw":
                chunk = {"choices": [{"delta": {"content": question}}]}
                self.wfile.write(f"data:{json.dumps(chunk, ensure_ascii=False)}\r\n\r\n".encode())
            case _:
                self.say(f"You said: {question}")
        return "stop"

    def wait(self):
        self.server.may_go_on.wait(4 * PATIENCE)

    def delta(self, delta, reason=None):
        self.event(json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}))

    def ticks(self, seconds):
        for _ in range(int(seconds / 0.05)):
            yield threading.Event().wait(0.05)
