"""After any reply that was committed, what the real client built equals a reload."""

import os

import pytest

from actors.integrations import ai_sdk
from tests.ai_sdk.generated import Generated
from tests.ai_sdk.tabs import Tab
from tests.support import roomy

SEEDS = int(os.environ.get("ACTORS_TEST_SEEDS", "300"))
EACH_SEED = [
    pytest.param(seed, marks=[pytest.mark.thorough] if seed >= 8 else []) for seed in range(SEEDS)
]


def next_click(message, seed):
    """On the first call that waits: a method of the client, and its argument."""
    for number, part in enumerate(message["parts"]):
        if part.get("state") == "approval-requested":
            decision = {"approved": (seed + number) % 3 > 0, "reason": "Because."}
            return "addToolApprovalResponse", {"id": part["approval"]["id"], **decision}
        if (part["type"], part.get("state")) == ("tool-locate", "input-available"):
            output = {"toolCallId": part["toolCallId"], "output": {"city": "Oslo"}}
            return "addToolOutput", {"tool": "locate", **output}
    return None


@pytest.mark.parametrize("seed", EACH_SEED)
async def test_the_streamed_messages_equal_a_reloads(node, seed):
    async with roomy(keep_transcript=True) as chats:
        answer = Generated(seed, chats)
        tab = await Tab(node, chats, answer, answer.show).load(6 + seed % 2, runs_tools=False)

        async def reloaded():
            return await ai_sdk.history(chats, "ann", "chat", show=answer.show)

        error = await tab.say("a")
        assert tab.messages == await reloaded()
        while error is None and (click := next_click(tab.messages[-1], seed)):
            received = tab.received
            error = await tab.do(*click)
            # The client holds a click back, or posts it, according to what else waits.
            if not next_click(tab.messages[-1], seed):
                assert tab.received != received
            if tab.received != received:
                assert tab.messages == await reloaded()
        assert error is None or "ReplyFailed" in error

        before = await reloaded()
        error = await tab.do("regenerate")
        if await reloaded() == before and len(before) == 2:  # nothing was committed
            assert error is not None
        else:
            assert tab.messages == await reloaded()
        await Tab(node, chats, answer, answer.show).load()  # which has the client validate it
