"""What a page reads from the store as it opens a chat. Rows and bytes are counted, and not time."""

import pytest

from actors import TurnWindow
from tests.support import roomy
from tests.web.reads import Reads
from tests.web.support import client_of, mounted, text_of

SHORT, LONG = 400, 10_000  # both fill the longest page
OPENING = "", "/messages", "/stream", "/info"


def chat_of(length, is_branched):
    """If it is branched, every tenth answer was regenerated."""
    items, parent = [], None
    for number in range(length):
        role = "assistant" if number % 2 else "user"
        message = {"role": role, "content": f"{number:05} " * 20}
        if is_branched and number % 20 == 19:
            items.append({"id": f"old{number:05}", "parent_id": parent, "message": message})
        items.append({"id": f"new{number:05}", "parent_id": parent, "message": message})
        parent = items[-1]["id"]
    return {"messages": items, "current": parent}


@pytest.mark.parametrize("is_branched", [False, True], ids=["straight", "branched"])
async def test_opening_a_chat_of_10000_messages_reads_what_a_short_one_does(store, is_branched):
    async def cost(name):
        reads.forget()
        for below in OPENING:
            assert (await web.get(f"/chat/{name}{below}")).is_success
        return reads.calls, reads.rows, reads.bytes

    reads = Reads(store)
    async with (
        roomy(store, window=TurnWindow(20), keep_transcript=True) as chats,
        client_of(mounted(chats)) as web,
    ):
        for name, length in ("brief", SHORT), ("great", LONG):
            await chats.restore("ann", chat_of(length, is_branched), name=name)
        first_short, first_long = await cost("brief"), await cost("great")
        short, long = await cost("brief"), await cost("great")
        last = (await web.read("/chat/great"))[-1]

    assert text_of(last).startswith(f"{LONG - 1:05}")
    assert ("versions" in last.get("metadata", {})) is is_branched
    assert long[:2] == short[:2] and long[1] > 250
    assert long[2] < 1.01 * short[2]
    # A worker reads where the branches part once, and keeps that.
    assert first_long[:2] == first_short[:2]
    assert first_long[2] < 1.01 * first_short[2] + is_branched * 100 * LONG // 20
