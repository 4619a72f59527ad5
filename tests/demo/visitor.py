"""The soak's load: a visitor who asks, edits, reloads and stops, and then checks what was kept."""

import json
import random
from base64 import b64decode
from contextlib import aclosing
from itertools import count

import anyio
import httpx

from actors import Message
from tests.demo.client import question, text_of

_numbers = count()


class Visitor:
    """Has one conversation. `chats` is a supervisor on the demo's file, as a webhook would have."""

    def __init__(self, http, chats, counts):
        self._http, self._chats, self._counts = http, chats, counts
        self._name = _text()[:9]
        self._questions, self._answers, self._posts = [], [], []  # those that were acknowledged

    async def converse(self, seconds):
        self._path = f"/api/chat/{self._name}"
        created = await self._request("PUT", self._path)
        self._id = created.raise_for_status().json()["conversation_id"]
        [cookie] = self._http.cookies.values()
        self._owner = json.loads(b64decode(cookie.split(".")[0]))["owner"]
        steps = [self._ask, self._edit, self._regenerate, self._post]
        leave_at = anyio.current_time() + seconds
        for step in random.choices(steps, [8, 2, 1, 2], k=random.randint(1, 12)):
            if anyio.current_time() < leave_at:
                await step()
        await self._check()
        if random.random() < 0.3:  # the others are left to expire
            await self._request("DELETE", self._path)

    async def _check(self):
        data = await self._chats.export(self._owner, self._id)
        texts = {item["id"]: item["message"]["content"] for item in data["messages"]}
        pairs = [(texts.get(item["parent_id"]), texts[item["id"]]) for item in data["messages"]]
        questions = [text for text in texts.values() if text in self._questions]
        assert questions == self._questions, "a question was lost, repeated or moved"
        assert all(pair in pairs for pair in self._answers), "an answer was lost or changed"
        posts = [post["messages"][0]["message"]["content"] for post in data["posts"]]
        assert posts == self._posts, "a post was lost, repeated or moved"
        self._counts["acknowledged and found"] += len(questions + self._answers + posts)

    # The steps.

    async def _ask(self):
        await self._reply([question(_text())], is_new=True)

    async def _edit(self):
        if histories := await self._up_to_each_question():
            *before, old = random.choice(histories)
            edited = question(_text(), old["id"])
            await self._reply([*before, edited], is_new=True, messageId=old["id"])

    async def _regenerate(self):
        if histories := await self._up_to_each_question():
            await self._reply(histories[-1], is_new=False, trigger="regenerate-message")

    async def _post(self):
        text = _text()
        for is_new in True, False:
            posted = await self._chats.post(self._owner, self._id, Message.user(text), key=text[:9])
            assert posted == is_new
        self._posts.append(text)
        self._counts["posts"] += 1

    # A reply, as the page reads it.

    async def _reply(self, messages, is_new, **body):
        text = text_of(messages[-1])
        answer_id = await self._start(body | {"id": self._name, "messages": messages})
        if answer_id is None:  # a dead worker still holds the conversation
            await anyio.sleep(1)
            return
        self._counts["edits"] += "messageId" in body
        tabs = [[] for _ in range(random.randint(1, 3))]
        async with anyio.create_task_group() as tasks:
            for chunks in tabs:
                tasks.start_soon(self._follow, answer_id, chunks)
            if random.random() < 0.15:
                await anyio.sleep(random.random())
                stop = await self._request("POST", f"{self._path}/stop")
                self._counts["stops"] += stop.json() is True
        self._counts["followers"] += len(tabs) - 1
        # The question is saved before the first of the answer is sent.
        if is_new and any(map(_answer_in, tabs)):
            self._questions.append(text)
        answers = {_answer_in(chunks) for chunks in tabs if _has(chunks, "finish")}
        assert len(answers) <= 1, "tabs disagree"
        self._answers += [(text, answer) for answer in answers]
        self._counts["answers" if answers else "replies stopped or lost"] += 1

    async def _start(self, body):
        """Returns the answer's id. With the key, a request that a kill cuts off is sent again."""
        chunks, key = [], {"idempotency-key": _text()[:9]}
        while await self._read(chunks, 1, "POST", "/api/chat", json=body, headers=key) is None:
            chunks.clear()
        return chunks[0].get("messageId") if chunks else None

    async def _follow(self, answer_id, chunks):
        """Reads to the end. After a reload or a kill, the stream begins again from its start."""
        while not _has(chunks, "finish", "abort", "error"):
            again, most = [], random.choice([None, None, random.randint(1, 20)])
            status = await self._read(again, most, "GET", f"{self._path}/stream")
            if status == 204 or (again and again[0].get("messageId") != answer_id):
                return  # it was stopped or lost, and left nothing to replay
            shorter, longer = sorted([_answer_in(chunks), _answer_in(again)], key=len)
            assert longer.startswith(shorter), "some text was lost or repeated"
            self._counts["reloads"] += bool(chunks)
            chunks[:] = again

    async def _up_to_each_question(self):
        messages = (await self._request("GET", self._path)).json()
        return [messages[: n + 1] for n, each in enumerate(messages) if each["role"] == "user"]

    # HTTP.

    async def _request(self, method, path, **options):
        while True:
            try:
                response = await self._http.request(method, path, **options)
            except httpx.TransportError as error:
                await self._cut_off(error)
            else:
                self._check_status(response)
                return response

    async def _read(self, chunks, most, method, path, **options):
        """Adds to `chunks`, and leaves once it has `most`. Returns the status, if any."""
        try:
            async with self._http.stream(method, path, **options) as response:
                self._check_status(response)
                async with aclosing(response.aiter_lines()) as lines:
                    async for line in lines:
                        if line.startswith("data: {"):
                            chunks.append(json.loads(line.removeprefix("data: ")))
                        if len(chunks) == most:
                            break
                return response.status_code
        except httpx.TransportError as error:
            await self._cut_off(error)

    def _check_status(self, response):
        self._counts[f"status {response.status_code}"] += 1
        was_deleted = (response.request.method, response.status_code) == ("DELETE", 404)
        assert response.is_success or response.status_code == 409 or was_deleted, response

    async def _cut_off(self, error):
        assert not isinstance(error, httpx.TimeoutException), "a request hung"
        self._counts["cut off by a kill"] += 1
        await anyio.sleep(0.1)


def _has(chunks, *types):
    return any(chunk["type"] in types for chunk in chunks)


def _answer_in(chunks):
    return "".join(chunk["delta"] for chunk in chunks if chunk["type"] == "text-delta")


def _text():
    """Its first nine characters are its own."""
    return f"{next(_numbers):09} {'x' * 200}"
