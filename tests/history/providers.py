"""Messages in each provider's form, and that provider's rules. It shares no code with `actors`."""

import json


def blocks(message, *kinds):
    content = message.get("content")
    return [b for b in content if b["type"] in kinds] if isinstance(content, list) else []


def dialogue(prompt):
    return [m for m in prompt if m.get("role") not in ("system", "developer")]


class Chat:
    @staticmethod
    def say(role, text):
        return [{"role": role, "content": text}]

    @staticmethod
    def call(*ids, arguments="{}"):
        function = {"name": "f", "arguments": arguments}
        calls = [{"id": id, "type": "function", "function": function} for id in ids]
        return [{"role": "assistant", "content": None, "tool_calls": calls}]

    @staticmethod
    def result(*ids):
        return [{"role": "tool", "tool_call_id": id, "content": "done"} for id in ids]

    @staticmethod
    def think(text):
        return [{"role": "assistant", "content": "hm", "reasoning_content": text}]

    @staticmethod
    def check(prompt):
        assert not dialogue(prompt) or dialogue(prompt)[0]["role"] == "user"
        owed = []
        for message in prompt:
            if message["role"] == "tool":
                assert message["tool_call_id"] in owed
                owed.remove(message["tool_call_id"])
            else:
                assert not owed
                owed = [call["id"] for call in message.get("tool_calls") or []]
        assert not owed


class Responses:
    say = Chat.say

    @staticmethod
    def call(*ids, arguments="{}"):
        return [
            {"type": "function_call", "call_id": id, "name": "f", "arguments": arguments}
            for id in ids
        ]

    @staticmethod
    def result(*ids):
        return [{"type": "function_call_output", "call_id": id, "output": "done"} for id in ids]

    @staticmethod
    def think(text):
        return [
            {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": text}]}
        ]

    @staticmethod
    def check(prompt):
        items, owed = dialogue(prompt), set()
        assert not items or items[0].get("role") == "user" or items[0]["type"] == "compaction"
        for item, following in zip(items, [*items[1:], None], strict=False):
            kind = item.get("type", "message")
            if kind == "reasoning":
                assert following and following.get("role") != "user"
                assert not following.get("type", "").endswith("_output")
            elif kind.endswith("_output"):
                assert item["call_id"] in owed
                owed.remove(item["call_id"])
            elif "call_id" in item:
                assert item["call_id"] not in owed
                owed.add(item["call_id"])
        assert not owed


class Anthropic:
    @staticmethod
    def say(role, text):
        return [{"role": role, "content": [{"type": "text", "text": text}]}]

    @staticmethod
    def call(*ids, arguments="{}"):
        uses = [
            {"type": "tool_use", "id": i, "name": "f", "input": json.loads(arguments)} for i in ids
        ]
        return [{"role": "assistant", "content": uses}]

    @staticmethod
    def result(*ids):
        results = [{"type": "tool_result", "tool_use_id": id, "content": "done"} for id in ids]
        return [{"role": "user", "content": results}]

    @staticmethod
    def think(text):
        return [
            {
                "role": "assistant",
                "content": [{"type": "thinking", "thinking": text, "signature": "s"}],
            }
        ]

    @staticmethod
    def check(prompt):
        items, owed = dialogue(prompt), []
        assert not items or items[0]["role"] == "user" or blocks(items[0], "compaction")
        for message in prompt:
            content, results = message["content"], blocks(message, "tool_result")
            assert content.strip() if isinstance(content, str) else content
            assert all(block["text"].strip() for block in blocks(message, "text"))
            assert sorted(block["tool_use_id"] for block in results) == sorted(owed)
            assert not results or (message["role"] == "user" and content[: len(results)] == results)
            owed = [block["id"] for block in blocks(message, "tool_use")]
        assert not owed


PROVIDERS = [Chat, Responses, Anthropic]
