"""After any reply that was committed, what the real client built equals a reload."""

import os

import pytest

from actors.integrations import ai_sdk
from tests.ai_sdk.generated import Generated
from tests.ai_sdk.tabs import Tab
from tests.support import roomy

SEEDS = int(os.environ.get("ACTORS_TEST_SEEDS", "120"))


def asked_about(message):
    parts = message["parts"]
    return [part["approval"]["id"] for part in parts if part.get("state") == "approval-requested"]


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_the_streamed_messages_equal_a_reloads(node, seed):
    async with roomy(keep_transcript=True) as chats:
        answer = Generated(seed, chats)
        tab = await Tab(node, chats, answer, answer.show).load(version=6 + seed % 2)

        async def reloaded():
            return await ai_sdk.history(chats, "ann", "chat", show=answer.show)

        error = await tab.say("a")
        assert tab.messages == await reloaded()
        while error is None and (ids := asked_about(tab.messages[-1])):
            for number, id in enumerate(ids):
                decision = {"id": id, "approved": (seed + number) % 3 > 0, "reason": "Because."}
                error = await tab.do("addToolApprovalResponse", decision)
            assert tab.messages == await reloaded()
        assert error is None or "ReplyFailed" in error

        before = await reloaded()
        error = await tab.do("regenerate")
        if await reloaded() == before and len(before) == 2:  # nothing was committed
            assert error is not None
        else:
            assert tab.messages == await reloaded()
        await Tab(node, chats, answer, answer.show).load()  # which has the client validate it
