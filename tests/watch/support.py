import anyio

from tests.support import PATIENCE


async def next_id(changes):
    with anyio.fail_after(PATIENCE):
        return (await anext(changes)).conversation_id


async def so_far(chats, changes, owner="ann"):
    """The ids of all that has changed until now. A new conversation marks the end of them.

    One poll's changes come in any order, so it takes a second mark, which a later poll brings.
    """
    ids, marks = [], []
    for _ in range(2):
        marks.append(await chats.create(owner))
        while (id := await next_id(changes)) != marks[-1]:
            ids.append(id)
    return [id for id in ids if id not in marks]
