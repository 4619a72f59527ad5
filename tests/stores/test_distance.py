"""PostgreSQL 30 ms away. Trips and turns are counted; `python -m bench` has the times."""

from collections import Counter
from contextlib import AsyncExitStack, nullcontext

import anyio
import pytest

from actors import TurnWindow
from actors.stores import PostgresStore
from bench.distance import ROUND_TRIP
from tests.support import A, U, roomy, stalled, texts, until
from tests.support.proxy import FaultyProxy

pytestmark = [pytest.mark.thorough, pytest.mark.parametrize("anyio_backend", ["asyncio"])]


@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "PgBouncer"])
async def test_a_turn_after_another_workers_takes_two_round_trips(postgres, pooled):
    url, proxy = postgres.new_database(), FaultyProxy(ROUND_TRIP)
    settings = {"window": TurnWindow(2), "keep_transcript": True}
    with postgres.behind_pgbouncer(url) if pooled else nullcontext(url) as entrance:
        async with (
            proxy.before(entrance) as far_url,
            roomy(PostgresStore(url), **settings) as near,
            roomy(PostgresStore(far_url), **settings) as far,
        ):
            cid = await near.create("ann")
            await far.purge_expired()  # so that the first sweep has made its connection
            for number in range(4):  # the far worker first has nothing cached, and then too little
                await near.add("ann", cid, U(f"near {number}"), A("a"))
                proxy.requests.clear()
                async with far.turn("ann", cid, key=str(number)) as turn:
                    assert turn.messages[-2].text == f"near {number}"
                    turn.add(U("far"), A("a"))
                    turn.metadata["number"] = number
                assert len(proxy.trips()) == 2


async def contend(url, near, far, seconds, total):
    """Each worker takes turns on one conversation. Returns who made each of them."""

    async def converse(name, chats):
        while True:
            async with chats.turn("ann", cid) as turn:
                if len(turn.messages) == total:
                    return
                await anyio.sleep(seconds)
                turn.add(U(name))

    async def start(name, url):
        workers[name] = await stack.enter_async_context(roomy(PostgresStore(url)))

    workers = {}
    async with FaultyProxy(ROUND_TRIP).before(url) as far_url, AsyncExitStack() as stack:
        async with anyio.create_task_group() as tasks:
            for number in range(near + far):
                tasks.start_soon(start, str(number), url if number < near else far_url)
        cid = await workers["0"].create("ann")
        async with anyio.create_task_group() as tasks:
            for name, chats in workers.items():
                tasks.start_soon(converse, name, chats)
        return [int(name) for name in texts(await workers["0"].get("ann", cid))]


async def test_a_far_worker_gets_its_share_beside_three_near_ones(postgres):
    shares = Counter(await contend(postgres.new_database(), 3, 1, seconds=0.02, total=40))
    assert 3 * shares[3] >= max(shares.values())


async def test_twelve_far_workers_each_get_a_turn(postgres):
    authors = await contend(postgres.new_database(), 0, 12, seconds=0.02, total=18)
    assert set(authors) == set(range(12))


async def test_open_turns_cost_no_queries_of_their_own(postgres):
    def beats():
        return [request for request in proxy.requests if b"INTO actors_workers" in request]

    proxy = FaultyProxy()
    async with (
        proxy.before(postgres.new_database()) as url,
        roomy(PostgresStore(url)) as chats,
        anyio.create_task_group() as tasks,
    ):
        await chats.purge_expired()  # so that the first sweep has made its connection
        sizes = []
        for count in 1, 100:
            for _ in range(count):
                await stalled(tasks, chats, await chats.create("ann"))
            proxy.requests.clear()
            await until(lambda: len(beats()) == 3)
            assert proxy.trips() == []
            sizes.append(len(beats()[0]))
        assert sizes[0] == sizes[1]  # nor does a heartbeat list them
        tasks.cancel_scope.cancel()
