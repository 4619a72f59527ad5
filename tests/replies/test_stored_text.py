"""What is stored of an answer's text: only what its reader was sent, and only once."""

import pytest

from actors import Message
from tests.support import A, U, roomy, texts

CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
LOOKING = {"role": "assistant", "content": "Let me look.", "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "sun"}
SUNNY = {"role": "assistant", "content": "It is sunny.", "refusal": None}
HELLO = {"role": "assistant", "content": "Hello.", "refusal": None}


async def model(*pieces):
    for piece in pieces:
        if isinstance(piece, Exception):
            raise piece
        yield piece


async def run(chats, cid, answer, **options):
    """The events that were sent, and the messages that were stored."""
    reply = await chats.start("ann", cid, answer, **options)
    sent = [event.data async for event in reply.events()]
    assert (await reply.wait()).error is None
    return sent, await chats.get("ann", cid)


def dicts(messages):
    return [message.to_dict() for message in messages]


async def test_a_stream_that_is_read_whole_and_then_cleaned_stores_the_cleaned_text(chats, cid):
    async def answer(turn):
        text = "".join([piece async for piece in turn.stream(model("Pin ", "1234", "."))])
        for word in text.replace("1234", "****").partition(" "):
            yield word

    assert await run(chats, cid, answer) == (["Pin", " ", "****."], (A("Pin ****."),))


async def test_a_stream_that_is_cleaned_piece_by_piece_stores_the_cleaned_pieces(chats, cid):
    async def answer(turn):
        async for piece in turn.stream(model("<think>", "Pin ", "1234", ".", "<end>")):
            if not piece.startswith("<"):
                yield piece.replace("1234", "****")

    assert await run(chats, cid, answer) == (["Pin ", "****", "."], (A("Pin ****."),))


async def test_words_that_are_held_back_until_a_stream_ends_join_its_message(chats, cid):
    async def answer(turn):
        held = ""
        async for piece in turn.stream(model("One. T", "wo")):
            whole, stop, held = (held + piece).rpartition(".")
            yield whole + stop
        yield held

    assert await run(chats, cid, answer) == (["One.", " Two"], (A("One. Two"),))


async def test_a_stream_that_is_only_counted_is_not_stored(chats, cid):
    async def answer(turn):
        async for _ in turn.stream(model("s", "ecret")):
            yield {"type": "progress"}
        yield "Done."

    assert (await run(chats, cid, answer))[1] == (A("Done."),)


async def test_a_stream_that_is_passed_on_inside_events_is_stored(chats, cid):
    async def answer(turn):
        async for piece in turn.stream(model("Hel", "lo.")):
            yield {"choices": [{"delta": {"content": piece}}]}

    assert (await run(chats, cid, answer))[1] == (A("Hello."),)


async def test_a_failed_stream_is_dropped_and_what_the_answer_says_next_is_kept(chats, cid):
    async def answer(turn):
        try:
            async for piece in turn.stream(model("hal", OSError())):
                yield piece.upper()
        except OSError:
            yield "Sorry."

    assert (await run(chats, cid, answer))[1] == (A("Sorry."),)


async def test_the_sdks_message_takes_the_place_of_the_text_that_was_yielded(chats, cid):
    async def answer(turn):
        yield "Hel"
        yield "lo."
        turn.add(HELLO)

    assert dicts((await run(chats, cid, answer))[1]) == [HELLO]


async def test_an_added_message_takes_the_place_of_a_stream_that_has_ended_in_a_plain_turn(
    chats, cid
):
    async with chats.turn("ann", cid) as turn:
        async for _ in turn.stream(model("Hello.\n")):
            pass
        turn.add(HELLO)
        turn.add(HELLO)  # which has nothing left to replace
    assert dicts(await chats.get("ann", cid)) == [HELLO, HELLO]


@pytest.mark.parametrize("adding", ["at each step", "all at the end", "one by one at the end"])
async def test_each_step_of_a_tool_loop_is_stored_once(chats, cid, adding):
    async def answer(turn):
        yield "Let me look."
        if adding == "at each step":
            turn.add(LOOKING, RESULT)
        yield "\n\n"
        async for piece in turn.stream(model("It is ", "sunny.")):
            yield piece
        if adding == "one by one at the end":
            turn.add(LOOKING)
            turn.add(RESULT)
        turn.add(*([LOOKING, RESULT, SUNNY] if adding == "all at the end" else [SUNNY]))

    assert dicts((await run(chats, cid, answer))[1]) == [LOOKING, RESULT, SUNNY]


async def test_reasoning_that_is_added_first_stays_beside_its_message(chats, cid):
    items = [
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Hello."}]},
    ]

    async def answer(turn):
        yield "Hello."
        for item in items:
            turn.add(item)

    assert dicts((await run(chats, cid, answer))[1]) == items


@pytest.mark.parametrize(
    "added", [[A("Hello")], [A("Hello. Bye.")], [U("Again?"), A("Hello.")], [U("Hello.")]]
)
async def test_other_text_and_an_answer_to_a_later_question_replace_nothing(chats, cid, added):
    async def answer(turn):
        yield "Hello."
        turn.add(*added)

    assert (await run(chats, cid, answer))[1] == (A("Hello."), *added)


async def test_a_message_that_takes_the_place_of_text_can_begin_a_branch():
    async def answer(turn):
        yield "Hello."
        turn.add(Message.assistant("Hello.", metadata={"tokens": 2}))

    async with roomy(keep_transcript=True) as chats:
        cid = await chats.create("ann")
        _, old = await chats.add("ann", cid, U("Hi"), A("Yes?"))
        await run(chats, cid, answer, instead_of=old.id)
        entries = (await chats.transcript("ann", cid)).items
    assert texts(entry.message for entry in entries) == ["Hi", "Hello."]
    assert entries[1].alternatives == (old.id, entries[1].message.id)


async def test_a_piece_that_the_answer_skips_does_not_cost_those_that_follow(chats, cid):
    async def answer(turn):
        async for piece in turn.stream(model("One.", "\n\n", " Two", "<x>", "<y>", " three.")):
            if piece.strip() and "<" not in piece:
                yield {"delta": piece}

    assert (await run(chats, cid, answer))[1] == (A("One. Two three."),)
