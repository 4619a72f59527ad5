"""`transfer` on each store: what moves, what refuses it, and the owners' listings and counts."""

import pytest

from actors import CapacityReached, ConversationUnavailable, InvalidOwner, NameTaken
from tests.support import A, U, texts
from tests.support.faults import begin_delete_all, sweep_now


async def listed(chats, owner):
    return [info.id for info in (await chats.conversations(owner)).items]


async def room_left(chats, owner):
    made = []
    with pytest.raises(CapacityReached):
        for _ in range(10):
            made.append(await chats.create(owner))
    for cid in made:
        await chats.delete(owner, cid)
    return len(made)


async def test_a_transferred_conversation_keeps_its_id_and_all_that_it_has(pair, clock):
    one, two = pair.one, pair.two
    cid = await one.get_or_create("guest", "home", {"title": "Trip"})
    _, first = await one.add("guest", cid, U("where?"), A("Rome"), key="asked")
    async with one.turn("guest", cid, instead_of=first.id) as turn:
        turn.add(A("Oslo"))
    await one.post("guest", cid, U("posted"), key="post")
    exported, info = await one.export("guest", cid), await one.info("guest", cid)
    clock.advance(60)

    await one.transfer("guest", cid, "ann")

    assert await two.export("ann", cid) == exported
    assert await two.info("ann", cid) == info
    assert await two.get_or_create("ann", "home") == cid
    assert not await two.post("ann", cid, U("posted"), key="post")
    await two.switch_branch("ann", cid, first.id)
    assert texts(await two.get("ann", cid)) == ["where?", "Rome"]
    assert await two.get_or_create("guest", "home") != cid


async def test_a_transfer_moves_one_place_from_the_old_owners_count_to_the_new_ones(pair):
    cid = await pair.one.create("guest")
    await pair.one.create("ann")
    await pair.one.transfer("guest", cid, "ann")
    assert [await room_left(pair.two, owner) for owner in ("guest", "ann")] == [4, 2]
    assert [await pair.two.delete_all(owner) for owner in ("guest", "ann")] == [0, 2]


@pytest.mark.parametrize("error", [NameTaken, CapacityReached])
async def test_a_refused_transfer_changes_nothing(pair, error):
    cid = await pair.one.get_or_create("guest", "home")
    await pair.one.add("guest", cid, U("mine"))
    for name in ["home"] if error is NameTaken else "abcd":
        await pair.one.get_or_create("ann", name)
    before = [await pair.two.conversations(owner) for owner in ("guest", "ann")]
    with pytest.raises(error):
        await pair.one.transfer("guest", cid, "ann")
    assert [await pair.two.conversations(owner) for owner in ("guest", "ann")] == before
    await pair.two.add("guest", cid, U("still"))
    assert texts(await pair.one.get("guest", cid)) == ["mine", "still"]


async def test_expired_conversations_do_not_refuse_a_transfer(pair, clock):
    for name in "home", "b", "c", "d":
        await pair.one.get_or_create("ann", name)
    clock.advance(3000)
    cid = await pair.one.get_or_create("guest", "home")
    clock.advance(1000)
    await pair.one.transfer("guest", cid, "ann")
    assert await listed(pair.two, "ann") == [cid]


async def test_the_new_owners_listing_stays_in_the_order_of_commits(pair):
    ids = [await pair.one.create(owner) for owner in ("guest", "ann", "guest", "guest")]
    for cid in await listed(pair.one, "guest"):
        await pair.one.transfer("guest", cid, "ann")
    assert await listed(pair.two, "ann") == ids[::-1]
    page = await pair.two.conversations("ann", limit=2)
    rest = await pair.two.conversations("ann", cursor=page.next_cursor)
    assert [info.id for info in rest.items] == ids[1::-1]


async def test_a_transfer_to_the_same_owner_checks_the_owner_and_changes_nothing(pair):
    ids = [await pair.one.get_or_create("ann", name) for name in "abcd"]
    await pair.one.transfer("ann", ids[0], "ann")
    assert await listed(pair.two, "ann") == ids[::-1]
    with pytest.raises(ConversationUnavailable):
        await pair.one.transfer("eve", ids[0], "eve")


async def test_only_the_owner_can_transfer_and_only_to_a_valid_owner(pair):
    cid = await pair.one.create("ann")
    with pytest.raises(ConversationUnavailable):
        await pair.one.transfer("eve", cid, "mallory")
    with pytest.raises(InvalidOwner):
        await pair.one.transfer("ann", cid, " ")
    assert await listed(pair.two, "ann") == [cid]


async def test_a_conversation_that_comes_back_is_not_served_from_an_old_cache(pair):
    cid = await pair.one.create("guest")
    await pair.one.add("guest", cid, U("secret"))
    await pair.two.transfer("guest", cid, "ann")
    await pair.two.clear("ann", cid)
    await pair.two.add("ann", cid, U("fresh"))
    await pair.two.transfer("ann", cid, "guest")
    assert texts(await pair.one.get("guest", cid)) == ["fresh"]
    with pytest.raises(ConversationUnavailable):
        await pair.two.peek("ann", cid)


async def test_an_unfinished_delete_all_of_the_new_owner_spares_what_arrives_later(pair):
    cid = await pair.one.get_or_create("guest", "home")
    for name in "home", "b", "c", "d":
        await pair.one.get_or_create("ann", name)
    await begin_delete_all(pair.one, "ann")
    await pair.one.transfer("guest", cid, "ann")
    assert await listed(pair.two, "ann") == [cid]
    await sweep_now(pair.two)
    assert await listed(pair.two, "ann") == [cid]
    assert await room_left(pair.two, "ann") == 3


async def test_a_transfer_cannot_rescue_a_conversation_from_an_unfinished_delete_all(pair):
    cid = await pair.one.create("guest")
    await begin_delete_all(pair.one, "guest")
    with pytest.raises(ConversationUnavailable):
        await pair.two.transfer("guest", cid, "ann")
    assert await listed(pair.two, "ann") == []
