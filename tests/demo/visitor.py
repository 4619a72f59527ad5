"""The soak's load: a visitor who asks, edits, reloads and stops, and then checks what was kept."""

import json
import random
from base64 import b64decode
from contextlib import aclosing
from itertools import count

import anyio
import httpx

from actors import Message

_numbers = count()


class Visitor:
    """Has one conversation. `chats` is a supervisor on the demo's file, as a webhook would have."""

    def __init__(self, http, chats, counts):
        self._http, self._chats, self._counts = http, chats, counts
        self._questions, self._answers, self._posts = [], [], []  # those that were acknowledged

    async def converse(self, seconds):
        created = await self._request("POST", "/api/conversations")
        self._id = created.raise_for_status().json()["id"]
        self._path = f"/api/conversations/{self._id}"
        [cookie] = self._http.cookies.values()
        self._owner = json.loads(b64decode(cookie.split(".")[0]))["owner"]
        steps = [self._ask, self._ask_as_a_script_does, self._edit, self._regenerate, self._post]
        leave_at = anyio.current_time() + seconds
        for step in random.choices(steps, [6, 2, 2, 1, 2], k=random.randint(1, 12)):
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
        question = _text()
        await self._reply(question, {"text": question})

    async def _edit(self):
        if asked := await self._shown("user"):
            question, id = _text(), random.choice(asked)["id"]
            await self._reply(question, {"text": question, "instead_of": id})

    async def _regenerate(self):
        if answers := await self._shown("assistant"):
            answer = answers[-1]
            await self._reply(answer["to"], {"instead_of": answer["id"]})

    async def _post(self):
        text = _text()
        for is_new in True, False:
            posted = await self._chats.post(self._owner, self._id, Message.user(text), key=text[:9])
            assert posted == is_new
        self._posts.append(text)
        self._counts["posts"] += 1

    async def _ask_as_a_script_does(self):
        question, events = _text(), []
        most = random.choice([None, None, None, 5])  # to leave is to stop it
        await self._read(events, most, "POST", "messages", json={"text": question})
        if self._note_answer(question, events):
            self._questions.append(question)

    # A reply, as the page reads it.

    async def _reply(self, question, body):
        """With the key, a request that a kill cuts off is sent again."""
        body = body | {"key": _text()[:9]}
        started = await self._request("POST", f"{self._path}/replies", json=body)
        if started.status_code != 202:  # a dead worker still holds the conversation
            await anyio.sleep(1)
            return
        self._counts["edits"] += "instead_of" in body
        reply_id, tabs = started.json()["reply_id"], [[] for _ in range(random.randint(1, 3))]
        async with anyio.create_task_group() as tasks:
            for events in tabs:
                tasks.start_soon(self._follow, reply_id, events)
            if random.random() < 0.15:
                await anyio.sleep(random.random())
                stop = await self._request("POST", f"{self._path}/stop", params={"reply": reply_id})
                self._counts["stops"] += stop.json()["stopped"]
        self._counts["followers"] += len(tabs) - 1
        # The question is saved before the first of the answer is sent.
        if "text" in body and any(name == "text" for events in tabs for _, name, _ in events):
            self._questions.append(question)
        for events in tabs:
            if self._note_answer(question, events):
                assert all(other == events for other in tabs if _is_done(other)), "tabs disagree"
                break
        else:
            self._counts["replies stopped or lost"] += 1

    async def _follow(self, reply_id, events):
        """Reads to the end, across reloads, dropped connections and kills."""
        while not (events and events[-1][1] in ("done", "error")):
            if events and random.random() < 0.5:
                await self._request("GET", f"{self._path}/view", params={"reply": reply_id})
                self._counts["reloads"] += 1
                events.clear()
            after = {"last-event-id": events[-1][0] if events else reply_id}
            most = random.choice([None, None, random.randint(1, 20)])
            if await self._read(events, most, "GET", "events", headers=after) == 204:
                raise AssertionError("a reply that had begun could not be followed")
        ids = [f"{reply_id}.{number}" for number in [*range(len(events) - 1), "end"]]
        assert [id for id, _, _ in events] == ids, "an event was lost or repeated"

    def _note_answer(self, question, events):
        if is_done := _is_done(events):
            answer = "".join(data for _, name, data in events if name == "text")
            self._answers.append((question, answer))
            self._counts["answers"] += 1
        return is_done

    async def _shown(self, role):
        messages = (await self._request("GET", f"{self._path}/view")).json()["messages"]
        before = [None, *(message["content"] for message in messages)]
        return [
            m | {"to": to} for m, to in zip(messages, before, strict=False) if m["role"] == role
        ]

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

    async def _read(self, events, most, method, route, **options):
        """Adds to `events`, and leaves once it has added `most`. Returns the status, if any."""
        try:
            async with self._http.stream(method, f"{self._path}/{route}", **options) as response:
                self._check_status(response)
                enough = most and len(events) + most
                async with aclosing(_events_of(response)) as stream:
                    async for event in stream:
                        events.append(event)
                        if len(events) == enough:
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


async def _events_of(response):
    fields = {}
    async for line in response.aiter_lines():
        name, _, fields[name] = line.partition(": ")
        if name == "data":
            yield fields.get("id"), fields["event"], json.loads(fields["data"])


def _is_done(events):
    return bool(events) and events[-1][1] == "done"


def _text():
    """Its first nine characters are its own."""
    return f"{next(_numbers):09} {'x' * 200}"
