"""Chat pages: the real `ai` package's client, in a Node process."""

import json
import select

import httpx

from tests.support import PATIENCE, eventually

ANN = {"user": "ann"}


def shown(messages):
    """Each UI message's text, with a tool part as its state in brackets."""

    def part_text(part):
        return f"[{part['state']}]" if part["type"].startswith("tool-") else part.get("text", "")

    return ["".join(map(part_text, message["parts"])) for message in messages]


class Node:
    def __init__(self, process):
        self._process = process

    def ask(self, command, **options):
        print(json.dumps({"command": command, **options}), file=self._process.stdin, flush=True)
        assert select.select([self._process.stdout], [], [], PATIENCE)[0], "Node is silent"
        return json.loads(self._process.stdout.readline())


class Page:
    """It loads its history as it opens, and resumes only when told to."""

    def __init__(self, node, name, url, version=6):
        self._node, self._url = node, f"{url}/api/chat/{name}"
        messages = httpx.get(self._url, headers=ANN, timeout=PATIENCE).raise_for_status().json()
        api = f"{url}/api/chat"
        self._number = node.ask("open", api=api, id=name, messages=messages, version=version)

    def begin(self, method, *args):
        self._node.ask("begin", page=self._number, method=method, args=args)

    def do(self, method, *args):
        self.begin(method, *args)
        return self.settled()

    def press_stop(self):
        return httpx.post(f"{self._url}/stop", headers=ANN, timeout=PATIENCE).json()

    def look(self):
        return self._node.ask("look", page=self._number)

    @property
    def messages(self):
        return self.look()["messages"]

    def shown(self):
        return shown(self.messages)

    def until_it_shows(self, *expected):
        eventually(lambda: self.shown() == list(expected))

    def settled(self):
        """What it shows once its requests have ended, which must be without an error."""
        assert self.error() is None
        return self.shown()

    def error(self):
        eventually(lambda: not self.look()["busy"])
        return self.look()["error"]
