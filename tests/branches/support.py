import pytest

from tests.support import A, U, texts

EVERY_PLACE = pytest.mark.parametrize(
    "place", ["memory", "sqlite", "sqlite-sealed", "postgres", "postgres-sealed"], indirect=True
)


async def chat(chats, turns, owner="ann"):
    """A conversation of q1, a1, q2... and the id of each of those, by its text."""
    cid, ids = await chats.create(owner), {}
    for n in range(1, turns + 1):
        ids |= ids_of(await chats.add(owner, cid, U(f"q{n}"), A(f"a{n}")))
    return cid, ids


def ids_of(messages):
    return {message.text: message.id for message in messages}


async def instead(chats, cid, message_id, *messages):
    async with chats.turn("ann", cid, instead_of=message_id) as turn:
        turn.add(*messages)
    return ids_of(turn.saved)


async def edit(chats, cid, method, *arguments):
    async with chats.turn("ann", cid) as turn:
        getattr(turn, method)(*arguments)


def shown(page):
    return " ".join(texts(entry.message for entry in page.items))


async def said(chats, cid):
    return shown(await chats.transcript("ann", cid))


async def remembered(chats, cid):
    return " ".join(texts(await chats.get("ann", cid)))
