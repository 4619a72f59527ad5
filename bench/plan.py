"""Which scenario runs on which contender, and at what size."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context

from bench import distance
from bench.contenders import Contender
from bench.job import Job, single
from bench.scenarios import (
    branches,
    chunks,
    files,
    first_page,
    growth,
    inbox,
    load,
    pauses,
    relay,
    replay,
    replies,
    search,
    server,
    steps,
    watchers,
)
from bench.strain import greedy, large, neighbours, overload, owner, silence
from bench.strain.network import FAR, NEAR
from bench.work import Figures

TITLES = {
    "scale": "A 500 ms model, staggered starts",
    "open": "A 5 s model, staggered starts",
    "stall": "Short turns beside a stalled conversation",
    "overhead": "No model latency",
    "hot": "One conversation, 50 callers",
    "pause": "A turn after a minute's pause, against a warm one",
    "chunks": "Answers of 400 chunks, streamed as server-sent events",
    "relay": "CPU of a reply that relays 400 tokens, over the SDK's own helper",
    "server": "CPU of a reply in uvicorn, over the same route with a dict for history",
    "steps": "The prompt at the end of a long tool loop",
    "age": "An old conversation, transcript kept",
    "branches": "A long conversation with a branch every ten turns",
    "page": "ChatAPI's first page of a long chat, against that of a chat of 100 messages",
    "files": "A chat with 20 photos, against one with none",
    "search": "A search of one owner's encrypted chats, each of 40 messages",
    "idle": "Idle conversations, which then all expire",
    "expiry": "Expiry under full load",
    "workers": "Worker processes",
    "distance": "PostgreSQL 30 ms away",
    "replies": "Replies at 20 chunks a second, some followed from another process",
    "inbox": "The inbox: each case compares two medians from one run",
    "timers": "From a timer's time to its handler",
    "drain": "A worker starts, and answers a backlog of inboxes",
    "watchers": "A watcher for each of many owners, on one worker",
    "replay": "Replayed transcripts",
    "overload": "A multiple of the store's capacity, a 500 ms model, callers who give up after 3 s",
    "neighbours": "A bystander's p99 beside a greedy owner; allowed is 4x the usual, or 100 ms",
    "silence": "A database that goes silent, under 100 turns and 20 other calls a second",
    "large": "Large messages committed at once, under a 4 GB cap",
    "owner": "An owner with few conversations, and with many",
}


def jobs(
    everyone: list[Contender],
    seconds: float,
    largest: int,
    idle: int,
    recordings: list[replay.Recording],
) -> Iterator[Job]:
    ours = [contender for contender in everyone if not contender.is_peer]
    engines = [contender for contender in everyone if contender.family == "actors"]
    counts = [count for count in (1, 100, 1000, 10_000) if count <= largest]
    for count in counts:
        # Long enough for queues to settle, and a whole number of model calls.
        calls = max(1, round(seconds * {1000: 4, 10_000: 10}.get(count, 1)))
        for one in ours:
            is_crowded = count == counts[-1] and one in engines
            measure = load.against_own_peak if is_crowded else load.throughput
            run = partial(measure, one, count, calls * 0.5, 0.5)
            yield single("scale", f"{count:,}", one, run)
    slow = 5 * min(1, seconds)
    for one in engines:
        run = partial(load.throughput, one, largest, slow * max(2, round(2 * seconds)), slow)
        yield single("open", f"{largest:,}", one, run)
    for one in ours:
        yield single("stall", "", one, partial(load.stalled_neighbour, one, seconds))
    for count in 1, min(200, largest):
        for one in everyone:
            yield single(
                "overhead", f"{count}", one, partial(load.throughput, one, count, seconds / 2)
            )
    for one in everyone:
        yield single(
            "hot", "", one, partial(load.throughput, one, 1, seconds / 4, callers=min(50, largest))
        )
    yield from _real_traffic(engines, seconds, largest)
    for case in steps.CASES:
        run = partial(steps.stepping, engines[0], case, min(1000, largest))
        yield single("steps", case, engines[0], run)
    ages = [age for age in (1000, 10_000) if age <= largest] or [largest]
    for one in engines:
        yield single("age", "", one, partial(growth.ageing, one, ages))
    for one in (one for one in everyone if one.is_peer and one.storage == "SQLite"):
        yield single("age", "", one, partial(growth.ageing, one, ages[:1]))
    for one in engines:
        yield single("branches", f"{largest:,}", one, partial(branches.branching, one, largest))
    length = max(largest, first_page.SHORT)
    for is_branched, one in product((False, True), engines):
        case = f"{length:,}, branched" if is_branched else f"{length:,}"
        yield single("page", case, one, partial(first_page.opening, one, length, is_branched))
    for one in engines:
        size = 300 * max(largest, 10)
        yield single("files", f"{size / 1e6:g} MB each", one, partial(files.photos, one, size))
    yield from _searches([one for one in engines if one.storage != "memory"], largest)
    yield single("idle", f"{idle:,}", engines[0], partial(_in_a_new_process, idle))
    for one in engines:
        yield single("expiry", "", one, partial(load.expiry_under_load, one, seconds / 2))
    for one in (one for one in engines if one.storage == "PostgreSQL"):
        for count in 1, 2:
            yield single("workers", f"{count}", one, partial(load.workers, one, count, seconds))
        handovers = max(3, round(30 * seconds))
        yield single("distance", "after another's", one, partial(distance.handover, one, handovers))
        for case, near, far, latency, duration in (
            ("3 near, 1 far", 3, 1, 0.02, 5 * seconds),
            ("12 far, 0.5 s turns", 0, min(12, largest), 0.5, 20 * seconds),
        ):
            run = partial(distance.contention, one, near, far, latency, duration)
            yield single("distance", case, one, run)
    streams = min(1000, largest)
    for one in (one for one in engines if one.storage != "memory"):
        for followed in 0, max(1, streams // 10):
            run = partial(replies.streaming, one, streams, followed, 3 * seconds)
            yield single("replies", f"{followed} of {streams:,}", one, run)
    for one in engines:
        yield single(
            "inbox", "post: alone, beside a turn", one, partial(inbox.posting, one, seconds)
        )
    for one in engines:
        sizes = f"{min(inbox.FEW, largest)}, {largest:,}"
        for case, run in {
            "conversations": partial(inbox.polling, one, inbox.answered, largest, seconds),
            "with 100 timers": partial(inbox.polling, one, inbox.with_timers, largest, seconds),
            "awaiting a retry": partial(inbox.polling_in_an_outage, one, largest, seconds),
        }.items():
            yield single("inbox", f"poll: {sizes} {case}", one, run)
        yield single("timers", "one every 10 ms", one, partial(inbox.lateness, one, seconds))
        yield single("drain", f"{largest:,}", one, partial(inbox.draining, one, largest))
    for one in engines:
        run = partial(watchers.watching, one, largest, seconds)
        yield single("watchers", f"{largest:,}", one, run)
    for one in engines if recordings else ():
        for keep in 1.0, 0.5:
            yield single(
                "replay", f"keep={keep}", one, partial(replay.replay, one, recordings, keep)
            )
    yield from _strains(engines, seconds, largest)


def _real_traffic(engines: list[Contender], seconds: float, largest: int) -> Iterator[Job]:
    for count, one in product((1, min(200, largest)), engines):
        yield single("pause", f"{count}", one, partial(pauses.pausing, one, count, seconds))
    for suspends, one in product((False, True), engines):
        run = partial(chunks.chunking, one, min(50, largest), suspends, seconds)
        yield single("chunks", "the model suspends" if suspends else "back to back", one, run)
    for provider, one in product(relay.PROVIDERS, engines):
        yield single("relay", provider, one, partial(relay.relaying, one, provider, seconds))
    for route, one in product(server.ROUTES, engines):
        run = partial(server.serving, one, route, min(20, largest), seconds)
        yield single("server", route, one, run)


def _searches(durable: list[Contender], largest: int) -> Iterator[Job]:
    for count, one in product((max(1, largest // 20), max(2, largest // 2)), durable):
        yield single("search", f"{count:,} chats", one, partial(search.searching, one, count))
    size = 3000 * min(largest, 10_000)
    for one in durable:
        run = partial(search.one_huge_message, one, size)
        yield single("search", f"a message of {size / 1e6:g} MB", one, run)


def _strains(engines: list[Contender], seconds: float, largest: int) -> Iterator[Job]:
    durable = [one for one in engines if one.storage != "memory"]
    distances = {"SQLite": [NEAR], "PostgreSQL": [NEAR, FAR]}
    for one in durable:
        loads = product(distances[one.storage], (True, False), overload.MULTIPLES)
        offer = partial(overload.overload, one, 2 * largest, seconds)
        yield Job("overload", [overload.Case(*case) for case in loads], one, offer)
    for one in durable:
        nuisances = product(distances[one.storage], greedy.NUISANCES)
        annoy = partial(neighbours.neighbours, one, largest, seconds)
        yield Job("neighbours", [neighbours.Case(*case) for case in nuisances], one, annoy)
    for one in (one for one in durable if one.storage == "PostgreSQL"):
        run = partial(silence.silence, one, min(1000, largest), seconds)
        yield single("silence", f"{60 * seconds:g} s", one, run)
    size = 3000 * min(largest, 10_000)  # a message may not be much larger
    for commits, bystanders in (min(40, largest), min(100, largest)), (1, 0):
        for one in durable:
            run = partial(large.large, one, commits, size, bystanders)
            yield single("large", f"{commits} of {size / 1e6:g} MB", one, run)
    few, many = max(1, largest // 2), 5 * largest
    for one in engines:
        run = partial(owner.owning, one, few, many, max(3, round(100 * seconds)))
        yield single("owner", f"{few:,} and {many:,}", one, run)


async def _in_a_new_process(idle: int) -> Figures:
    # One that has run before would hide growth in the memory that it had freed.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return await asyncio.wrap_future(pool.submit(growth.idle, idle))
