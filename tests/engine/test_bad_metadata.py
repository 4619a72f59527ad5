"""An error about a dict names the argument that held it."""

import pytest

from actors import InvalidArgument, InvalidMessage, Message

pytestmark = pytest.mark.parametrize(
    "bad", [["secret"], {"secret": float("nan")}, {1: "secret"}, {"a": {"secret"}}, {"a": "\ud800"}]
)


async def test_bad_metadata_is_named(chats, cid, bad):
    async def assign():
        async with chats.turn("ann", cid) as turn:
            turn.metadata = bad

    async def build():
        Message.of({"role": "user", "content": []}, metadata=bad)

    for call in (
        lambda: chats.create("ann", bad),
        lambda: chats.get_or_create("ann", "name", bad),
        lambda: chats.update_metadata("ann", cid, bad),
        assign,
        build,
    ):
        with pytest.raises(InvalidMessage, match="metadata") as caught:
            await call()
        assert "secret" not in str(caught.value)


async def test_a_bad_where_is_an_invalid_argument(chats, bad):
    with pytest.raises(InvalidArgument, match="where") as caught:
        await chats.conversations("ann", where=bad)
    assert "secret" not in str(caught.value) and "metadata" not in str(caught.value)
