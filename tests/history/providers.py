"""Messages in each provider's form, and that provider's rules. It shares no code with `actors`."""

import base64
import json
import re

from anthropic.types.beta import BetaMessageParam
from google.genai.types import Content
from openai.types.chat import ChatCompletionMessageParam
from openai.types.responses import ResponseInputItemParam

from tests.history.sdk_types import conforms

PNG = base64.b64encode(b"\x89PNG\xfb\xff\xfe!").decode()  # it differs in base64's two alphabets


def blocks(message, *kinds):
    content = message.get("content")
    found = content if isinstance(content, list) else []
    return [block for block in found if not kinds or block["type"] in kinds]


def dialogue(prompt):
    return [m for m in prompt if m.get("role") not in ("system", "developer")]


class Chat:
    format = "openai-chat"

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
    def show(data=PNG):
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
        return [{"role": "user", "content": [image]}]

    @staticmethod
    def check(prompt):
        owed = []
        for message in prompt:
            known = {key: value for key, value in message.items() if key != "reasoning_content"}
            assert conforms(known, ChatCompletionMessageParam), message
            if message["role"] == "tool":
                assert message["tool_call_id"] in owed
                owed.remove(message["tool_call_id"])
                continue
            assert not owed
            calls = message.get("tool_calls", [])
            has_other = calls or message.get("function_call") or message.get("audio")
            assert has_other or message.get("content") not in (None, [])
            owed = [call["id"] for call in calls]
            assert all(0 < len(id) <= 40 for id in owed)
            for call in calls:
                json.loads(call["function"]["arguments"] if "function" in call else "{}")
        assert not owed


class Responses:
    format = "openai-responses"

    @staticmethod
    def say(role, text):
        typed = {"type": "message"} if role == "assistant" else {}
        return [{"role": role, "content": text, **typed}]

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
            {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": text}]}
        ]

    @staticmethod
    def show(data=PNG):
        url = f"data:image/png;base64,{data}"
        image = {"type": "input_image", "image_url": url, "detail": "auto"}
        return [{"role": "user", "content": [image]}]

    @staticmethod
    def check(prompt):
        for item in prompt:
            # The type of this one output lacks the `call_id` that the Agents SDK sends in it.
            untyped = "call_id" if item.get("type") == "local_shell_call_output" else None
            typed = {key: value for key, value in item.items() if key != untyped}
            assert conforms(typed, ResponseInputItemParam), item
            assert item.get("role") != "assistant" or item["type"] == "message"
            assert item.get("type") != "compaction_trigger" or item is prompt[-1]
        items, owed = dialogue(prompt), {}
        for item, following in zip(items, [*items[1:], None], strict=False):
            kind = item.get("type") or "message"
            if kind == "reasoning":
                assert following and following.get("role") != "user"
                assert not following.get("type", "").endswith("_output")
            elif kind == "local_shell_call_output":
                del owed[item["id"]]
            elif kind.endswith("_output") and "call_id" in item:
                assert item["call_id"] in owed
                del owed[item["call_id"]]
            elif "call_id" in item:
                assert item["call_id"] not in owed or owed[item["call_id"]].get("async")
                owed[item["call_id"]] = item
            if kind == "function_call":
                json.loads(item["arguments"])
        assert all(call.get("async") or call["type"] == "program" for call in owed.values())


class Anthropic:
    format = "anthropic"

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
    def show(data=PNG):
        source = {"type": "base64", "media_type": "image/png", "data": data}
        return [{"role": "user", "content": [{"type": "image", "source": source}]}]

    @staticmethod
    def check(prompt):
        owed, running = [], set()
        served = {b.get("tool_use_id") for m in prompt for b in blocks(m) if "tool_use_id" in b}
        for message in prompt:
            assert conforms(message, BetaMessageParam), message
            content, results = message["content"], blocks(message, "tool_result")
            assert content.strip() if isinstance(content, str) else content
            assert all(block["text"].strip() for block in blocks(message, "text"))
            assert not results or (message["role"] == "user" and content[: len(results)] == results)
            for result in results:
                id = result["tool_use_id"]
                (owed if id in owed else running).remove(id)
                running |= {id} if result.get("status") == "running" else set()
                assert result.get("content") or not result.get("is_error")
            assert not owed
            owed = [block["id"] for block in blocks(message, "tool_use")]
            assert all(re.fullmatch(r"[\w-]+", id, flags=re.ASCII) for id in owed)
            for call in blocks(message, "server_tool_use", "mcp_tool_use"):
                waits = owed and prompt[-2] is message
                waits = waits and blocks(prompt[-1]) == blocks(prompt[-1], "tool_result")
                assert call["id"] in served or message is prompt[-1] or waits
        assert not owed
        if prompt and prompt[-1]["role"] == "assistant":
            last = prompt[-1]["content"]
            text = last if isinstance(last, str) else last[-1].get("text", "")
            assert text == text.rstrip()


class Gemini:
    format = "gemini"

    @staticmethod
    def say(role, text):
        if role == "system":
            return Chat.say(role, text)
        return [{"role": "model" if role == "assistant" else role, "parts": [{"text": text}]}]

    @staticmethod
    def call(*ids, arguments="{}"):
        calls = [{"id": id, "name": "f", "args": json.loads(arguments)} for id in ids]
        parts = [{"functionCall": call} for call in calls]
        parts[0]["thoughtSignature"] = "c2lnbmVk"
        return [{"role": "model", "parts": parts}]

    @staticmethod
    def result(*ids):
        responses = [{"id": id, "name": "f", "response": {"output": "done"}} for id in ids]
        return [{"role": "user", "parts": [{"functionResponse": one} for one in responses]}]

    @staticmethod
    def think(text):
        return [{"role": "model", "parts": [{"text": text, "thought": True}]}]

    @staticmethod
    def show(data=PNG):
        return [
            {"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": data}}]}
        ]

    @staticmethod
    def check(prompt):
        owed, speaker = [], None
        for content in map(Content.model_validate, prompt):
            assert content.role in ("user", "model")
            assert content.parts
            assert all(part.text != "" or part.thought_signature for part in content.parts)
            responses = [part.function_response for part in content.parts if part.function_response]
            assert [(response.id, response.name) for response in responses] == owed
            calls = [part for part in content.parts if part.function_call]
            assert not calls or (speaker == "user" and calls[0].thought_signature)
            owed = [(part.function_call.id, part.function_call.name) for part in calls]
            speaker = content.role
        assert not owed


PROVIDERS = [Chat, Responses, Anthropic, Gemini]
