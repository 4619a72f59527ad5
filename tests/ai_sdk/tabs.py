"""The real clients, with their requests served in the test's own process."""

import json

import anyio

from actors import ActorsError
from actors.integrations import ag_ui, ai_sdk
from actors.integrations.starlette import Visibility
from tests.ai_sdk.calls import body_of, request_of
from tests.support import PATIENCE


class _Tab:
    def __init__(self, node, chats, answer, show=None, name="chat"):
        self._node, self._chats, self._answer, self._name = node, chats, answer, name
        self._show = show or Visibility()
        self.received = ""  # all that the server has sent it

    def look(self):
        seen = self._node.ask("look", page=self._number)
        assert seen["warnings"] == []
        return seen

    @property
    def messages(self):
        return self.look()["messages"]

    async def do(self, method, *args):
        """Serve its requests until it makes no more, and return its error."""
        self._node.ask("begin", page=self._number, method=method, args=args)
        with anyio.fail_after(PATIENCE):
            while (seen := self.look())["busy"]:
                if seen["request"] is None:
                    await anyio.sleep(0.002)
                    continue
                try:
                    response = await self._serve(seen["request"]["body"])
                    status, body = response.status_code, await body_of(response)
                except ActorsError as error:
                    status, body = error.http_status, json.dumps(ActorsError.describe(error))
                self.received += body
                self._node.ask("respond", page=self._number, status=status, body=body)
        return seen["error"]


class Tab(_Tab):
    """`useChat`."""

    async def load(self, version=6, runs_tools=True):
        messages = await ai_sdk.history(self._chats, "ann", self._name, show=self._show)
        self.received += json.dumps(messages)
        options = {"id": self._name, "messages": messages, "version": version}
        self._number = self._node.ask("open", api="", runsTools=runs_tools, **options)
        return self

    async def say(self, text, **fields):
        return await self.do("sendMessage", {"text": text, **fields})

    def _serve(self, body):
        if body is None:
            return ai_sdk.resume(self._chats, "ann", self._name, show=self._show)
        return ai_sdk.send(self._chats, "ann", request_of(body), self._answer, show=self._show)


class AgentTab(_Tab):
    """AG-UI's `HttpAgent`."""

    def open(self):
        self._number = self._node.ask("openAgent", api="", id=self._name)
        return self

    async def load(self):
        assert await self.open().run() is None
        return self

    async def run(self, *messages, **parameters):
        await self.do("addMessages", messages)
        return await self.do("runAgent", parameters)

    async def say(self, content, id=None):
        id = id or f"q{len(self.messages)}"
        return await self.run({"id": id, "role": "user", "content": content})

    @property
    def outcome(self):
        return self.look()["outcome"]

    def _serve(self, body):
        return ag_ui.run(self._chats, "ann", request_of(body), self._answer, show=self._show)
