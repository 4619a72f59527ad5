"""What a person does on a chat page, through either protocol's real client and a real worker."""

from uuid import uuid4

import httpx

from tests.ai_sdk.pages import ANN, Page, shown
from tests.support import PATIENCE


def user_of(client, node, name, url):
    """With the page loaded, and its stream not yet resumed. `client` is 6, 7 or "ag-ui"."""
    if client == "ag-ui":
        return AgentUser(node, name, url)
    return ChatUser(node, name, url, client)


class _User(Page):
    """Each action only begins. `settled` waits for its end."""

    def switch(self, index, version):
        messages = httpx.get(self._url, headers=ANN, timeout=PATIENCE).json()
        versions = messages[index]["metadata"]["versions"]
        address = f"{self._url}/messages/{versions[version]}/switch"
        httpx.post(address, headers=ANN, timeout=PATIENCE).raise_for_status()


class ChatUser(_User):
    def resume(self):
        self.begin("resumeStream")

    def say(self, text):
        self.begin("sendMessage", {"text": text})

    def edit_first(self, text):
        self.begin("sendMessage", {"text": text, "messageId": self.messages[0]["id"]})

    def regenerate(self):
        self.begin("regenerate")

    def decide(self, approved, **reason):
        [approval] = [part["approval"] for part in self.messages[-1]["parts"] if "approval" in part]
        self.begin("addToolApprovalResponse", approval | {"approved": approved, **reason})

    def run_the_browsers_tool(self):
        """The client does so by itself."""
        self.settled()
        assert len(self.look()["ran"]) == 1


class AgentUser(_User):
    def __init__(self, node, name, url):
        self._node, self._url = node, f"{url}/api/chat/{name}"
        self._number = node.ask("openAgent", api=f"{url}/api/ag-ui", id=name)

    def resume(self):
        self.begin("runAgent")

    def say(self, text):
        self._run([*self.messages, {"id": uuid4().hex, "role": "user", "content": text}])

    def edit_first(self, text):
        self._run([self.messages[0] | {"content": text}])

    def regenerate(self):
        messages = self.messages
        while messages[-1]["role"] != "user":
            messages.pop()
        self._run(messages)

    def decide(self, approved, **reason):
        [interrupt] = self.look()["outcome"]["interrupts"]
        entry = {"status": "resolved", "payload": {"approved": approved, **reason}}
        self.begin("runAgent", {"resume": [{"interruptId": interrupt["id"], **entry}]})

    def run_the_browsers_tool(self):
        self.settled()
        [id] = self.look()["outcome"]["pendingToolCallIds"]
        result = {"id": "mine", "role": "tool", "toolCallId": id, "content": '{"city": "Oslo"}'}
        self._run([*self.messages, result])

    def _run(self, messages):
        self.begin("setMessages", messages)
        self.begin("runAgent")

    def shown(self):
        """As the AI SDK's page would show the same."""
        seen, pages = self.look(), []
        assert seen["warnings"] == []
        asked = {each["toolCallId"] for each in (seen["outcome"] or {}).get("interrupts", ())}
        states = dict.fromkeys(asked, "approval-requested") | {
            message["toolCallId"]: _STATES[message.get("metadata", {}).get("outcome")]
            for message in seen["messages"]
            if message["role"] == "tool"
        }
        for message in seen["messages"]:
            if message["role"] not in ("user", "assistant"):
                continue
            if not pages or "user" in (message["role"], pages[-1]["role"]):
                pages.append({"role": message["role"], "parts": []})
            pages[-1]["parts"].append({"type": "text", "text": message.get("content", "")})
            for call in message.get("toolCalls", ()):
                state = states.get(call["id"], "input-available")
                pages[-1]["parts"].append({"type": "tool-any", "state": state})
        return shown(pages)


_STATES = {None: "output-available", "failed": "output-error", "denied": "output-denied"}
