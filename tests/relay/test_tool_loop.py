"""One answer function, with only its last line changed, is a whole back end for each provider."""

import itertools
import json

from actors import Decision
from tests.history.providers import PROVIDERS
from tests.support import U
from tests.support.scripted import Answer, Call, Think


async def test_a_tool_runs_at_once_and_another_after_an_approval(chats, cid, scripted, sdk):
    async def run_tool(name, arguments):
        ran.append((name, arguments))
        return {"done": name}

    async def answer(turn):
        for step in itertools.count():
            for call in turn.open_calls:
                if call.name == "refund" and not call.approved:
                    turn.defer(call, "approval")
                else:
                    turn.add_result(call, await run_tool(call.name, call.arguments))
                    await turn.save()
            if not turn.needs_answer or step == 10:
                return
            await turn.relay(sdk.stream(turn))

    async def reply(**options):
        started = await chats.start("ann", cid, answer, **options)
        events = [event.data async for event in started.events()]
        assert (await started.wait()).error is None
        return "".join(event for event in events if isinstance(event, str))

    ran = []
    scripted.script(
        Answer(Think("First the order."), "Let me look. ", Call("find", {"order": 7})),
        Answer("It is late.", Call("refund", {"order": 7}), Call("note", {"late": True})),
        Answer("You have been refunded."),
    )
    await chats.add("ann", cid, U("Where is order 7?"))
    assert await reply() == "Let me look. It is late."
    assert ran == [("find", {"order": 7}), ("note", {"late": True})]

    [waiting] = await chats.awaiting("ann", cid)
    assert await reply(decisions={waiting.id: Decision.approve()}) == "You have been refunded."
    assert ran[2:] == [("refund", {"order": 7})]
    assert not await chats.awaiting("ann", cid)

    [provider] = [provider for provider in PROVIDERS if provider.format == sdk.format]
    prompts = [r.get("messages") or r.get("input") or r["contents"] for r in scripted.requests]
    for prompt in prompts:
        provider.check(prompt)
    assert [json.dumps(prompt).count("done") for prompt in prompts] == [0, 1, 3]
