"""Answers made from a seed, which do all that an answer can, and stop or fail at any point."""

import json
import random
from contextlib import suppress
from itertools import count

import anyio

from actors import Message, Source
from actors.integrations.starlette import Visibility
from tests.calls.support import FORMS, calling, chunks

WORDS = ["Hello", " there", ".", "\n\n", " ", "é😀", "Hello", "a b", '"x"']
PNG = "iVBORw0KGgo="


class Broken(Exception):
    pass


class Generated:
    def __init__(self, seed, chats):
        self._random, self._chats, self._numbers = random.Random(seed), chats, count()
        self.show = self._random.choice(
            [
                Visibility(),
                Visibility(reasoning=True, usage=True),
                Visibility(hide_arguments=["look"], hide_results=True),
            ]
        )

    async def __call__(self, turn):
        pick = self._random
        self._turn, self._moments_left = turn, pick.choice([1000, pick.randrange(25)])
        await self._run_tools()
        for _ in range(pick.randint(1, 6)):
            if turn.awaiting:
                break
            for name in [
                pick.choice([n for n in dir(self) if n.startswith("step_")]),
                "_maybe_save",
            ]:
                step = getattr(self, name)()
                if not hasattr(step, "asend"):
                    await step
                    continue
                async for item in step:
                    yield item
                    await self._moment()

    async def _moment(self):
        self._moments_left -= 1
        if self._moments_left == -1:
            if self._random.random() < 0.5:
                raise Broken
            await self._chats.stop("ann", self._turn.conversation_id)
            await anyio.sleep_forever()

    async def _maybe_save(self):
        if self._random.random() < 0.25:
            await self._turn.save()
        await self._moment()

    def _words(self):
        return self._random.choices(WORDS, k=self._random.randint(1, 4))

    def _calls(self):
        """Their ids are sometimes all the same."""
        pick = self._random
        return [
            (
                pick.choice(["call_1", f"c{next(self._numbers)}"]),
                pick.choice(["look", "look", "broken", "refund", "locate"]),
                {"n": pick.randrange(3)},
            )
            for _ in range(pick.randint(1, 2))
        ]

    async def _run_tools(self):
        for call in self._turn.open_calls:
            await self._moment()
            if call.name == "refund" and not call.approved:
                self._turn.defer(call, "approval")
            elif call.name == "locate":
                self._turn.defer(call, "output")
            else:
                output = self._random.choice(["done", {"c": [21]}, ""])
                self._turn.add_result(call, output, error=call.name == "broken")
            await self._maybe_save()

    async def _stream(self, events):
        for event in events:
            yield event
            await self._moment()

    # What the turn publishes.

    async def step_relay_chat(self):
        pick = self._random
        thinking = [{"reasoning_content": word} for word in self._words() if pick.random() < 0.4]
        calls = self._calls() if pick.random() < 0.6 else ()
        events = chunks(*thinking, *self._words(), calls=calls, usage=(3, 4))
        if calls and pick.random() < 0.3:  # text after a call
            events.insert(-2, chunks("Late.")[1])
        await self._turn.relay(self._stream(events))
        await self._run_tools()

    async def step_relay_anthropic(self):
        citation = {"type": "web_search_result_location", "url": "https://a.test", "title": "A"}
        search = {"id": f"srv{next(self._numbers)}", "name": "web_search", "input": {}}
        found = {"type": "web_search_result", "url": "https://b.test", "title": "B"}
        result = {"tool_use_id": search["id"], "content": [found]}
        blocks = [
            (
                {"type": "thinking", "thinking": ""},
                [{"type": "thinking_delta", "thinking": word} for word in self._words()]
                + [{"type": "signature_delta", "signature": "s"}],
            ),
            ({"type": "server_tool_use", **search}, []),
            ({"type": "web_search_tool_result", **result}, []),
            (
                {"type": "text", "text": ""},
                [{"type": "citations_delta", "citation": citation}]
                + [{"type": "text_delta", "text": word} for word in self._words()],
            ),
        ]
        message = {"type": "message", "role": "assistant", "model": "m", "content": []}
        events = [{"type": "message_start", "message": message}]
        for index, (block, deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
            events.append({"type": "content_block_stop", "index": index})
        events.append({"type": "message_delta", "delta": {"stop_reason": "end_turn"}})
        await self._turn.relay(self._stream([*events, {"type": "message_stop"}]))

    async def step_relay_gemini(self):
        parts = [{"text": word} for word in self._words()]
        parts.append({"inlineData": {"mimeType": "image/png", "data": PNG}})
        parts += [{"functionCall": {"name": n, "args": a}} for _, n, a in self._calls()]
        events = [{"candidates": [{"content": {"role": "model", "parts": [p]}}]} for p in parts]
        events[-1]["candidates"][0]["finishReason"] = "STOP"
        await self._turn.relay(self._stream(events))
        await self._run_tools()

    async def step_relay_that_is_given_up(self):
        async def breaking():
            async for event in self._stream(chunks(*self._words(), calls=self._calls())[:-1]):
                yield event
            raise ConnectionError

        with suppress(ConnectionError):
            await self._turn.relay(breaking())

    async def step_add_calls_without_showing_them(self):
        self._turn.add(*calling(self._random.choice(FORMS), *self._calls()))
        await self._maybe_save()
        await self._run_tools()

    async def step_add_text_without_showing_it(self):
        self._turn.add(Message.assistant(f"Added {next(self._numbers)}."))

    async def step_publish(self):
        await self._turn.publish(self._random.choice(["Thinking…", Source("https://c.test", None)]))

    # What is yielded.

    async def step_text(self):
        for word in self._words():
            yield word

    async def step_text_and_then_the_sdks_message(self):
        words = self._words()
        for word in words:
            yield word
        self._turn.add({"role": "assistant", "content": "".join(words).strip(), "refusal": None})

    async def step_text_or_reasoning_chunks(self):
        kind, id = self._random.choice(["text", "reasoning"]), self._random.choice("ab")
        yield {"type": f"{kind}-start", "id": id, "providerMetadata": {"p": {"n": 1}}}
        for word in self._words():
            yield {"type": f"{kind}-delta", "id": id, "delta": word}
        if self._random.random() < 0.8:
            yield {"type": f"{kind}-end", "id": id}

    async def step_display_chunks(self):
        number = self._random.randrange(9)
        every = [
            {"type": "start-step"},
            {"type": "finish-step"},
            {"type": "data-note", "data": {"n": number}},
            {"type": "data-progress", "id": "p", "data": number},
            {"type": "data-ping", "data": number, "transient": True},
            {"type": "source-url", "sourceId": "s", "url": "https://a.test"},
            {"type": "source-document", "sourceId": "d", "mediaType": "text/plain", "title": "D"},
            {"type": "file", "mediaType": "image/png", "url": f"data:image/png;base64,{PNG}"},
            {"type": "message-metadata", "messageMetadata": {"a": {f"n{number}": 1}}},
        ]
        for chunk in self._random.sample(every, 3):
            yield chunk

    async def step_tool_chunks(self):
        pick, id = self._random, f"y{next(self._numbers)}"
        call = {"toolCallId": id, "toolName": "look", "dynamic": pick.random() < 0.3}
        is_stored = pick.random() < 0.6
        if is_stored:
            self._turn.add(*calling("openai-chat", (id, "look", {"q": id})))
        if pick.random() < 0.5:
            yield {"type": "tool-input-start", **call, "title": "Looking"}
            yield {"type": "tool-input-delta", "toolCallId": id, "inputTextDelta": '{"q": "'}
        if not is_stored and pick.random() < 0.3:
            yield {"type": "tool-input-error", **call, "input": "{", "errorText": "Bad input"}
            return
        yield {"type": "tool-input-available", **call, "input": {"q": id}}
        output = {"type": "tool-output-available", "toolCallId": id, "output": {"c": 21}}
        yield output | {"output": "soon", "preliminary": True}
        if is_stored:
            self._turn.add({"role": "tool", "tool_call_id": id, "content": json.dumps({"c": 21})})
        failure = {"type": "tool-output-error", "toolCallId": id, "errorText": "No."}
        yield pick.choice([output, failure])
