import subprocess
import sys

import pytest

from actors import CallUnavailable
from tests.calls.support import YES, deferring, told, waiting_ids
from tests.support import roomy, store_at
from tests.support.examples import ROOT


async def test_a_call_waits_through_a_restart_and_a_kill_never_runs_it_twice(location):
    async with roomy(store_at(location)) as chats:
        cid = await chats.create("ann")
        await deferring(chats, cid, "a", "b", form="anthropic")

    command = [sys.executable, "-m", "tests.calls.worker", location, cid]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as worker:
        said = worker.stdout.readline()
        worker.kill()
    assert said == "ran refund\n"

    async with roomy(store_at(location)) as chats:
        with pytest.raises(CallUnavailable):
            async with chats.turn("ann", cid, decisions={"a": YES}):
                pass
        assert await waiting_ids(chats, cid) == ["b"]
        async with chats.turn("ann", cid, decisions={"b": YES}) as turn:
            [call] = turn.open_calls
            turn.add_result(call, call.id)
        lost, answered = await told(chats, cid, "gemini")
    assert "may have run" in lost
    assert answered == "b"
