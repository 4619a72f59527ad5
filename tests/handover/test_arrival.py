"""A handover can set what a large restore needs: the name, the times and the place.

This tests the private module `actors._features.handover.handovers`.
"""

import pytest

from actors._durations import SECOND
from actors.stores._protocol import Arrival
from tests.handover.test_transfer import listed, room_left
from tests.support import U


async def test_a_handover_can_set_the_name_the_times_and_the_place_in_the_listing(pair, clock):
    staged, other = await pair.one.create("staging"), await pair.one.create("ann")
    engine = pair.one._lifespan.engine()
    now = engine.views.worker.now()
    arrival = Arrival(b"home", 86_400 * SECOND, 100 * SECOND, now + 50 * SECOND, goes_first=True)
    await engine.handovers.give("staging", staged, "ann", arrival)

    assert await listed(pair.two, "ann") == [staged, other]
    info = await pair.two.info("ann", staged)
    assert (info.name, info.updated_at.timestamp()) == ("home", 86_400)
    assert info.expires_at.timestamp() == pytest.approx(now / SECOND + 50, abs=0.01)
    await pair.two.add("ann", staged, U("hello"))
    clock.advance(101)
    await pair.two.purge_expired()
    assert await listed(pair.two, "ann") == [other]
    assert await room_left(pair.two, "ann") == 3
