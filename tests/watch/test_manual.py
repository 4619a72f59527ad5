"""The live sidebar of docs/guides/chat-product.md."""

import anyio

from tests.support import Call, roomy, until
from tests.support.examples import load


async def test_the_guides_sidebar_follows_another_workers_tab_until_the_shutdown(store):
    async def send(update):
        sent.append(update)

    guide, sent = load("docs/guides/chat-product.md"), []
    async with anyio.create_task_group() as tasks, roomy(store) as there, roomy(store) as here:
        cid = await there.create("ann")
        following = Call(tasks, guide.follow_sidebar, here, "ann", send)
        await until(lambda: sent)
        await guide.rename(there, "ann", cid, "Plans")
        await until(lambda: len(sent) == 2)
        await there.delete("ann", cid)
        await until(lambda: len(sent) == 3)
    assert following.error is None
    assert sent == [
        {"all": [{"id": cid, "title": "New chat", "replying": False}]},
        {"id": cid, "title": "Plans", "replying": False},
        {"remove": cid},
    ]
