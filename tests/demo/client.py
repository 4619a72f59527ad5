"""The demo's API, as a script works it."""

import json
from uuid import uuid4

import httpx

from tests.support import PATIENCE


def question(text, id=None):
    return {"id": id or uuid4().hex, "role": "user", "parts": [{"type": "text", "text": text}]}


def text_of(message):
    return "".join(part["text"] for part in message["parts"] if part["type"] == "text")


class Client(httpx.Client):
    def __init__(self, server, cookies=None):
        headers = {"connection": "close"}  # so that each request may reach any worker
        super().__init__(
            base_url=f"{server.url}/api", cookies=cookies, headers=headers, timeout=4 * PATIENCE
        )

    def post_question(self, text, chat="trip"):
        return self.post("chat", json={"id": chat, "messages": [question(text)]})

    def ask(self, text, chat="trip"):
        """The reply's chunks."""
        lines = self.post_question(text, chat).raise_for_status().text.split("\n")
        return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]

    def read(self, route="", chat="trip"):
        return self.get(f"chat/{chat}{route}").raise_for_status().json()

    def said(self, chat="trip"):
        return [text_of(message) for message in self.read(chat=chat)]
