"""What photos cost in a SQLite file."""

import pytest

from tests.files.support import FORMS, photo, showing
from tests.support import A, roomy, store_at

PHOTOS, SIZE = 3, 10**6


@pytest.mark.parametrize("form", FORMS)
async def test_a_photo_costs_about_its_bytes_and_an_edit_that_keeps_it_next_to_nothing(
    tmp_path, form
):
    path = tmp_path / "chats.db"  # measured while it is closed, so that its log is empty
    async with roomy(store_at(path)) as chats:
        cid = await chats.create("ann")
    empty = path.stat().st_size

    async with roomy(store_at(path)) as chats:
        for seed in range(PHOTOS):
            last, _ = await chats.add("ann", cid, showing(photo(seed, SIZE), form), A("Nice"))
    full = path.stat().st_size
    assert PHOTOS * SIZE <= full - empty <= 1.1 * PHOTOS * SIZE

    async with roomy(store_at(path)) as chats, chats.turn("ann", cid, instead_of=last.id) as turn:
        turn.add(showing(photo(PHOTOS - 1, SIZE), form), A("Still nice"))
    assert path.stat().st_size - full < SIZE / 20
