"""Streams that are malformed, too large, or not valid Unicode."""

import json
from copy import deepcopy

import pytest

from actors import InvalidMessage, ModelStreamError
from tests.relay.replies import relay, relay_events
from tests.support import everything_in
from tests.support.scripted import APIS, Answer, Call, Say, Search, Think

every_format = pytest.mark.parametrize("format", APIS)


def saying(format, *pieces):
    """The events of an answer whose text comes in exactly these pieces."""

    def filled(event):
        text = json.dumps(event)
        if '"AAAAAAAA"' in text:
            return [json.loads(text.replace('"AAAAAAAA"', json.dumps(p))) for p in pieces]
        if '"B"' in text:
            return []
        return [json.loads(text.replace('"AAAAAAAAB"', json.dumps("".join(pieces))))]

    return [new for event in APIS[format].events(Answer("AAAAAAAAB")) for new in filled(event)]


@every_format
async def test_an_emoji_that_comes_in_halves_is_never_shown_or_kept_in_half(chats, format):
    events = saying(format, "Hi \ud83d", "\ude00!")
    assert (await relay_events(chats, events)).text == "Hi 😀!"
    kept = {(await relay_events(chats, events[:n], stop=True)).text for n in range(len(events))}
    assert kept == {"", "Hi ", "Hi 😀!"}


@every_format
async def test_half_an_emoji_that_stays_alone_does_not_cost_the_answer(chats, format):
    assert (await relay_events(chats, saying(format, "A\ud83d", "B"))).text == "A\ufffdB"


@pytest.mark.thorough
@every_format
async def test_an_endless_stream_is_refused_and_what_fits_can_be_kept(chats, cid, format):
    async def endless():
        events = saying(format, "\x01" * 2**20)  # each takes six bytes in JSON
        for event in events:
            while "\\u0001" in json.dumps(event):
                yield event
            yield event

    with pytest.raises(InvalidMessage, match="32 MiB"):
        async with chats.turn("ann", cid, keep_partial=True) as turn:
            await turn.relay(endless())
    assert len(turn.saved[0].text) == 5 * 2**20


@every_format
@pytest.mark.parametrize("event", ["secret", b"secret", 7, None, ["secret"], {"secret": 1}])
async def test_an_event_that_no_provider_sends_raises_without_quoting_it(chats, format, event):
    for before in [], saying(format, "Hi")[:1]:
        relayed = await relay_events(chats, [*before, event])
        assert isinstance(relayed.error, ModelStreamError)
        assert "no provider" in str(relayed.error)
        assert "secret" not in everything_in(relayed.error)


@pytest.mark.parametrize("format", ["anthropic", "openai-responses"])
async def test_a_type_of_event_that_a_provider_adds_later_is_passed_over(chats, format):
    first, *rest = saying(format, "Hi")
    assert (await relay_events(chats, [first, {"type": "news"}, *rest])).outcome == "completed"


@pytest.mark.parametrize("format", ["anthropic", "openai-responses"])
async def test_a_second_answer_in_one_stream_raises(chats, format):
    relayed = await relay_events(chats, saying(format, "One") + saying(format, "Two"))
    assert (type(relayed.error), relayed.text) == (ModelStreamError, "One")


async def test_an_errors_code_is_left_out_if_it_is_free_text(chats):
    relayed = await relay_events(chats, [{"error": {"code": "my secret", "type": "bad_request"}}])
    assert str(relayed.error) == "the model's stream failed: bad_request"


@pytest.mark.parametrize("value", ["NaN", "[" * 200 + "]" * 200], ids=["NaN", "deep"])
async def test_a_field_that_cannot_be_stored_raises_and_the_text_before_it_is_kept(chats, value):
    deltas = {"content": "Hi"}, {"extra": json.loads(value)}
    relayed = await relay_events(chats, [{"choices": [{"delta": delta}]} for delta in deltas])
    assert (type(relayed.error), relayed.text) == (InvalidMessage, "Hi")


async def test_a_synchronous_stream_is_told_to_use_the_async_client(chats):
    relayed = await relay(chats, lambda _: iter(saying("anthropic", "Hi")))
    assert isinstance(relayed.error, TypeError)
    assert "async client" in str(relayed.error)


def damaged(value):
    """Copies of `value` in which one field, at any depth, is missing or has another type."""
    places = value if isinstance(value, dict) else range(len(value))
    for place in places:
        inner = damaged(value[place]) if isinstance(value[place], dict | list) else ()
        for wrong in ..., None, 7, "x", [7], {"x": 7}, *inner:
            copy = deepcopy(value)
            if wrong is ...:
                del copy[place]
            else:
                copy[place] = wrong
            yield copy


@pytest.mark.thorough
@every_format
async def test_a_damaged_event_gives_an_answer_or_a_clear_error_and_nothing_else(chats, format):
    async def stream(events):
        for event in events:
            yield event

    page = "https://example.com/"
    answer = Answer(Think("Hm"), Search("q", page), Say("Yes", page), Call("f"), Call("g"))
    events, outcomes = list(APIS[format].events(answer)), set()
    for place, event in enumerate(events):
        for wrong in damaged(event):
            id = await chats.create("ann")
            try:
                async with chats.turn("ann", id, keep_partial=True) as turn:
                    turn.add({"role": "user", "content": "A question"})
                    await turn.relay(stream([*events[:place], wrong, *events[place + 1 :]]))
                outcomes.add("stored")
            except (ModelStreamError, InvalidMessage):
                outcomes.add("refused")
            assert await chats.get("ann", id), wrong
            await chats.delete("ann", id)
    assert outcomes == {"stored", "refused"}
