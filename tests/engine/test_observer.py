"""What an application's own observer hears."""

from functools import partial

import pytest

from actors import ConversationUnavailable, Observer, TurnObserver
from tests.support import A, U, roomy


class Recorder(Observer, TurnObserver):
    def __init__(self, broken=None):
        self.heard, self.broken = [], broken

    def hear(self, name, *values):
        if name == self.broken:
            raise OSError("secret")
        self.heard.append((name, *values))

    def turn(self, kind, conversation_id):
        self.hear("turn", kind, conversation_id)
        return self

    def waiting(self, step):
        self.hear("waiting", step)
        return partial(self.hear, "waited")

    def entered(self):
        self.hear("entered")

    def ended(self, outcome, cause):
        self.hear("ended", outcome, cause)


async def converse(chats, cid):
    async with chats.turn("ann", cid) as turn:
        turn.add(U("q"))
        await turn.save()
        turn.add(A("a"))
        assert chats.stats().open_turns == 1


async def test_an_observer_hears_each_step_of_a_turn_until_it_is_removed(chats, cid):
    chats.observe(recorder := Recorder())
    await converse(chats, cid.upper())
    chats.observe(None)
    await converse(chats, cid)
    assert recorder.heard == [
        ("turn", "turn", cid),
        *[("waiting", "enter"), ("waited", None), ("entered",)],
        *[("waiting", "save"), ("waited", None)],
        *[("waiting", "commit"), ("waited", None)],
        ("ended", "committed", None),
    ]


async def test_an_observer_is_not_given_what_a_client_sent_for_an_id(chats):
    chats.observe(recorder := Recorder())
    with pytest.raises(ConversationUnavailable) as caught:
        await converse(chats, "secret")
    assert recorder.heard[0] == ("turn", "turn", None)
    assert recorder.heard[-1] == ("ended", "refused", caught.value)


@pytest.mark.parametrize("broken", ["turn", "waiting", "waited", "entered", "ended"])
async def test_an_observer_that_raises_fails_no_turn_and_is_logged_once(broken, caplog):
    async with roomy() as chats:
        chats.observe(Recorder(broken))
        cid = await chats.create("ann")
        await converse(chats, cid)
        await converse(chats, cid)
        assert await chats.get("ann", cid) == (U("q"), A("a")) * 2
    assert caplog.text.count("telemetry_failed") == 1 and "secret" not in caplog.text
