"""A database that stops answering. Its waits are scaled down, and counted rather than timed."""

from functools import partial

import anyio
import pytest

from actors import CommitUnknown, StoreError
from actors.stores import PostgresStore
from bench.proxy import Proxy
from tests.support import Call, U, roomy, stalled, texts
from tests.support.faults import note_calls_to_the_database
from tests.support.tuning import tune


class Muffler(Proxy):
    is_silent = False

    async def on_request(self, link, data):
        if self.is_silent:
            await anyio.sleep_forever()


SHORT_WAITS = {
    "postgres_timeout_seconds": 0.5,
    "queue_patience_seconds": 0.55,
    "longest_commit_seconds": 0.6,
    "least_retry_seconds": 0.3,
    "slow_failure_nanoseconds": 300_000_000,
}


@pytest.fixture
def submitted(monkeypatch):
    """Every item that has joined a lane."""
    return note_calls_to_the_database(monkeypatch)


@pytest.mark.thorough
@pytest.mark.parametrize("location", ["postgres"], indirect=True)
async def test_no_call_waits_out_the_timeouts_of_those_ahead_of_it(
    location, submitted, batches, own_patch
):
    proxy = Muffler()
    async with proxy.before(location) as url, roomy(PostgresStore(url)) as chats:
        busy, running, *ids = [await chats.create("ann") for _ in range(3 + 50)]
        async with anyio.create_task_group() as tasks:
            turn = await stalled(tasks, chats, running)
            tune(own_patch, **SHORT_WAITS)  # only now, or a slow answer would pass for silence
            proxy.is_silent = True
            submitted.clear()
            turn.resume()
            await anyio.wait_all_tasks_blocked()
            # One after another, the timeouts of these would outlast the test's patience.
            calls = [Call(tasks, chats.add, "ann", busy, U("lost")) for _ in range(60)]
            calls += [Call(tasks, chats.add, "ann", cid, U("lost")) for cid in ids]
            calls += [
                Call(tasks, partial(chats.conversations, "ann", limit=500)) for _ in range(600)
            ]
            calls.append(Call(tasks, chats.ping))
            errors = [await call.outcome() for call in calls]
            assert all(isinstance(error, StoreError) for error in errors)
            assert not any(isinstance(error, CommitUnknown) for error in errors)
            assert isinstance(await turn.outcome(), CommitUnknown)
        assert sum(getattr(item, "id", None) == busy for item in submitted) == 1
        # After one batch has timed out, the rest of its queue fails without being sent.
        assert [name for name, _, _ in batches].count("conversations") == 1

        own_patch.undo()
        proxy.is_silent = False
        while isinstance(await _outcome(chats.add("ann", busy, U("kept"))), StoreError):
            pass
        assert texts(await chats.get("ann", busy)) == ["kept"]


async def _outcome(call):
    try:
        return await call
    except StoreError as error:
        return error
