"""The demo under load, with a worker killed every minute: `python -m tests.demo.soak MINUTES`.

Of its two workers one is always spared, so that a leak has time to show.
"""

import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import anyio
import httpx
import psutil

from tests.support.server import serving

counts = Counter()


async def visit(url):
    async with httpx.AsyncClient(base_url=url, headers={"connection": "close"}, timeout=60) as http:
        while True:
            try:
                await converse(http)
            except httpx.TransportError:
                counts["cut off by a kill"] += 1


async def converse(http):
    created = await http.post("/api/conversations")
    if created.status_code != 201:
        await anyio.sleep(1)
        return
    path, acknowledged = f"/api/conversations/{created.json()['id']}", []
    for number in range(random.randint(1, 8)):
        text, ending = f"{number} {'x' * 200}", random.choice(["read"] * 4 + ["leave", "stop"])
        ask = random.choice([ask_as_the_page_does, ask_as_a_script_does])
        if await ask(http, path, text, ending):
            acknowledged.append(text)
    if (stored := await http.get(path)).status_code == 200:
        questions = [
            m["content"] for m in stored.json()["messages"] if m["content"] in acknowledged
        ]
        assert questions == acknowledged
        counts["acknowledged and found"] += len(acknowledged)
    if random.random() < 0.5:
        await http.delete(path)


async def ask_as_the_page_does(http, path, text, ending):
    started = await http.post(f"{path}/replies", json={"text": text})
    counts[started.status_code] += 1
    if started.status_code != 202:
        return False
    after = {"last-event-id": started.json()["reply_id"]}
    async with http.stream("GET", f"{path}/events", headers=after) as response:
        return await is_done(http, path, response, ending)


async def ask_as_a_script_does(http, path, text, ending):
    async with http.stream("POST", f"{path}/messages", json={"text": text}) as response:
        return await is_done(http, path, response, ending)


async def is_done(http, path, response, ending):
    counts[response.status_code] += 1
    async for line in response.aiter_lines():
        if line == "event: done":
            return True
        if ending == "leave":
            break
        if ending == "stop":
            ending = await http.post(f"{path}/stop")
    return False


async def stats_of(http, wanted):
    while True:
        with suppress(httpx.TransportError):
            if wanted((stats := (await http.get("/api/stats")).json())["worker"]):
                return stats
        await anyio.sleep(0.02)


async def main(url, folder, minutes):
    async with (
        httpx.AsyncClient(base_url=url, headers={"connection": "close"}) as http,
        anyio.create_task_group() as tasks,
    ):
        spared = psutil.Process((await stats_of(http, bool))["worker"])
        for _ in range(40):
            tasks.start_soon(visit, url)
        samples = []
        for minute in range(1, minutes + 1):
            await anyio.sleep(60)
            samples.append(
                {
                    "MB": spared.memory_info().rss / 1e6,
                    "tasks": (await stats_of(http, lambda pid: pid == spared.pid))["tasks"],
                    "descriptors": spared.num_fds(),
                    "database MB": sum(f.stat().st_size for f in folder.glob("*.db*")) / 1e6,
                }
            )
            print(time.strftime("%X"), minute, samples[-1], dict(counts), flush=True)
            psutil.Process((await stats_of(http, lambda pid: pid != spared.pid))["worker"]).kill()
        tasks.cancel_scope.cancel()
    first_half = samples[: max(1, minutes // 2)]
    for name, slack in {"MB": 1.1, "tasks": 1.5, "descriptors": 1.5, "database MB": 1.5}.items():
        assert samples[-1][name] <= slack * max(s[name] for s in first_half), name
    assert counts["acknowledged and found"]
    assert not counts[500] + counts[503]


if __name__ == "__main__":
    command = ["actors.demo", "--workers", "2", "--lifetime", "40"]
    with tempfile.TemporaryDirectory() as folder, serving(command, folder) as server:
        anyio.run(main, server.url, Path(folder), int(sys.argv[1]))
        assert "Traceback" not in server.output(), server.output()
