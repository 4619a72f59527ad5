"""A fake model that a test can hold in mid-answer, and that can call a tool."""

import json
import threading

from tests.support import PATIENCE
from tests.support.model import FakeModel, Handler


class HeldModel(FakeModel):
    """Its answers are "Answer 1 ends.", "Answer 2 ends." and so on, and may wait before "ends."

    It first calls a tool if the question names one, and breaks off while `fails`.
    """

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Handler
        self._released = threading.Event()
        self.reset()

    def reset(self):
        self.release()
        self.requests.clear()
        self.fails = False

    def hold(self):
        self._released = threading.Event()

    def release(self):
        self._released.set()

    def prompt(self):
        """The last one, without system messages."""
        messages = self.requests[-1]["messages"]
        return [m for m in messages if m["role"] not in ("system", "developer")]


def _function_for(question):
    if question.startswith("weather"):
        return {"name": "weather", "arguments": '{"city": "Oslo"}'}
    name, _, order = question.partition(" ")
    if name in ("refund", "locate"):
        return {"name": name, "arguments": json.dumps({"order": order})}
    return None


class _Handler(Handler):
    def answer(self, request):
        model, last = self.server, request["messages"][-1]
        released = model._released
        if last["role"] == "user" and (function := _function_for(str(last["content"]))):
            call = {"index": 0, "id": "call_1", "type": "function", "function": function}
            self.delta({"role": "assistant", "content": "Looking."})
            self.delta({"tool_calls": [call]}, "tool_calls")
        else:
            self.delta({"role": "assistant", "content": f"Answer {len(model.requests)} "})
            released.wait(PATIENCE)
            if model.fails:
                self.event(json.dumps({"error": {"message": "SECRET"}}))
            self.delta({"content": "ends."}, "stop")
        self.event("[DONE]")

    def delta(self, delta, finish_reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "gpt-5"}
        self.event(json.dumps(head | {"choices": [choice]}))
