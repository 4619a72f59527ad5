"""After any reply that was committed, what the real client built equals a reload."""

import pytest

from tests.ai_sdk.generated import Generated
from tests.ai_sdk.tabs import AgentTab
from tests.ai_sdk.test_equality import EACH_SEED
from tests.support import roomy


@pytest.mark.parametrize("seed", EACH_SEED)
async def test_the_streamed_messages_equal_a_reloads(node, seed):
    async with roomy(keep_transcript=True) as chats:
        answer = Generated(seed, chats)
        tab = AgentTab(node, chats, answer, answer.show).open()
        error = await tab.say("a")
        for step in range(4):
            assert error in (None, "ReplyFailed")
            reloaded = await AgentTab(node, chats, answer, answer.show).load()
            assert tab.messages == reloaded.messages
            outcome = reloaded.outcome
            assert error or tab.outcome in (outcome, {"type": "cancelled"})

            if error:  # the client still takes the interrupts that it has answered for pending
                tab = reloaded
            if outcome["type"] == "interrupt":
                decision = {"status": "resolved", "payload": {"approved": (seed + step) % 3 > 0}}
                resume = [{"interruptId": each["id"], **decision} for each in outcome["interrupts"]]
                error = await tab.run(resume=resume)
            elif ids := outcome.get("pendingToolCallIds"):
                result = {"role": "tool", "content": '{"city": "Oslo"}'}
                error = await tab.run(*[{"id": f"r{i}", "toolCallId": i, **result} for i in ids])
            else:
                tab = reloaded
                error = await tab.say("more")
