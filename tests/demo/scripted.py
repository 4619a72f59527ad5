"""The fake model, with more ways to go wrong. The question's first word chooses one."""

import json
import threading

from tests.support import PATIENCE
from tests.support.model import FakeModel, Handler

KEY = "sk-SECRET"


class ScriptedModel(FakeModel):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = Script
        self.environment["OPENAI_API_KEY"] = KEY
        self.may_go_on = threading.Event()  # for "hold"


class Script(Handler):
    def send_response(self, code, message=None):
        word, _, rest = self.server.requests[-1]["messages"][-1]["content"].partition(" ")
        if word == "mute":
            self.rfile.read(1)
        super().send_response(int(rest[:3]) if word == "status" else code)
        if word == "break":
            self.send_header("content-length", "100000")

    def answer(self, request):
        question = request["messages"][-1]["content"]
        match question.split(" ")[0]:
            case "status":  # as real endpoints do, it quotes what it was sent
                self.wfile.write(json.dumps({"error": {"message": f"{question} {KEY}"}}).encode())
            case "hold":
                self.say("You said: ")
                self.server.may_go_on.wait(PATIENCE)
                self.say(question)
                self.finish_with("stop")
            case '{"notes":':  # a request for a summary, which is held too
                first = json.loads(question)["messages"][0][1]
                self.server.may_go_on.wait(PATIENCE)
                self.say(f"Notes on {first}" * (1000 if first.startswith("ramble") else 1))
                self.finish_with("stop")
            case "lines":
                self.say("line\n" * 80)
                self.server.may_go_on.wait(PATIENCE)
                self.say("line\n" * 80 + "end")
                self.finish_with("stop")
            case "early" | "break":
                self.say("Half an")
            case "length" | "content_filter" as reason:
                self.say("Half an")
                self.finish_with(reason)
                self.event("[DONE]")
            case "half-emoji":
                self.say("Smile \ud83d")
                self.rfile.read(1)
            case "nothing":
                pass
            case "garbage":
                self.event(f"<html>{question}")
            case "keep-alive":
                for _ in self.ticks(PATIENCE * 2):
                    self.wfile.write(b": keep-alive\n\n")
                    self.say("")
            case "think":
                for _ in self.ticks(1.5):
                    self.event(json.dumps({"choices": [{"delta": {"reasoning_content": "hm"}}]}))
                super().answer(request)
            case "raw":
                chunk = {"choices": [{"delta": {"content": question}, "finish_reason": "stop"}]}
                self.wfile.write(f"data:{json.dumps(chunk, ensure_ascii=False)}\r\n\r\n".encode())
            case _:
                super().answer(request)

    def finish_with(self, reason):
        self.event(json.dumps({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}))

    def ticks(self, seconds):
        for _ in range(int(seconds / 0.05)):
            yield threading.Event().wait(0.05)
