"""The Responses API's rarer streams, and those of compatible servers."""

import pytest

from actors import File, ModelStreamError
from tests.history.providers import PNG
from tests.relay.replies import relay_events
from tests.support.scripted import Answer, Call, Think, responses

ANSWER = Answer(Think("Let me think."), "I will look.", Call("f", {"n": 1}), Call("g", {"n": 2}))


def ending_with(events, **changes):
    *earlier, last = events
    return [*earlier, last | {"response": last["response"] | changes}]


def without(events, *kinds):
    return [event for event in events if not event["type"].endswith(kinds)]


def as_llama_cpp(events):
    """It gives no indexes, and finishes all of its items at the end."""
    events = [{k: v for k, v in event.items() if not k.endswith("_index")} for event in events]
    done = [event for event in events if event["type"].endswith("item.done")]
    return [*without(events[:-1], "item.done"), *done, events[-1]]


QUIRKS = {
    "an empty output": lambda events: ending_with(events, output=[]),
    "a null output": lambda events: ending_with(events, output=None),
    "no deltas": lambda events: without(events, ".delta"),
    "no item is added": lambda events: without(events, "item.added"),
    "no item is done": lambda events: without(events, "item.done"),
    "only the last event": lambda events: events[-1:],
    "keep-alives": lambda events: [e for event in events for e in ({"type": "keepalive"}, event)],
    "llama.cpp": as_llama_cpp,
}


@pytest.mark.parametrize("name", QUIRKS)
async def test_the_same_items_are_stored_however_a_server_streams_them(chats, name):
    relayed = await relay_events(chats, QUIRKS[name](list(responses.events(ANSWER))))
    assert relayed.wires == responses.response(ANSWER)["output"]


async def test_items_that_get_new_ids_in_the_last_event_are_not_stored_twice(chats):
    output = [item | {"id": item["id"] + "_new"} for item in responses.response(ANSWER)["output"]]
    output[-1]["call_id"] = "another"
    relayed = await relay_events(chats, ending_with(responses.events(ANSWER), output=output))
    assert (relayed.text, len(relayed.calls), len(relayed.messages)) == ("I will look.", 2, 4)


async def test_the_last_event_cannot_change_what_was_shown(chats):
    output = responses.response(ANSWER)["output"]
    output[0]["encrypted_content"] = "bmV3"
    output[1]["content"][0]["text"] = "Something else"
    output[2]["arguments"] = '{"n": 1000}'
    relayed = await relay_events(chats, ending_with(responses.events(ANSWER), output=output))
    assert (relayed.text, relayed.calls[0]) == ("I will look.", ("f", {"n": 1}))
    assert relayed.wires[0]["encrypted_content"] == "bmV3"


async def test_half_a_call_is_left_out_even_if_the_server_marks_it_completed(chats):
    events = list(responses.events(Answer(Call("f", '{"n": 10'), at_limit=True)))
    relayed = await relay_events(chats, events)
    assert (relayed.calls, relayed.finish_reason) == ([], "length")


async def test_a_response_that_completes_in_the_middle_of_a_call_raises(chats):
    events = without(responses.events(Answer(Call("f", {"n": 1}))), "item.done")
    relayed = await relay_events(chats, ending_with(events, output=[]))
    assert isinstance(relayed.error, ModelStreamError)


async def test_a_call_without_an_id_is_given_one(chats):
    relayed = await relay_events(chats, list(responses.events(Answer(Call("f", id=None)))))
    assert [bool(wire["call_id"]) for wire in relayed.wires] == [True]


async def test_a_failed_response_raises_with_its_code(chats):
    error = {"code": "rate_limit_exceeded", "message": "private"}
    failed = {"type": "response.failed", "response": {"status": "failed", "error": error}}
    relayed = await relay_events(chats, [failed])
    assert str(relayed.error) == "the model's stream failed: rate_limit_exceeded"


async def test_a_content_filter_is_a_refusal(chats):
    events = responses.events(Answer("Well", at_limit=True))
    filtered = ending_with(events, incomplete_details={"reason": "content_filter"})
    assert (await relay_events(chats, filtered)).finish_reason == "refusal"


async def test_the_parts_of_a_summary_are_shown_as_paragraphs(chats):
    summary = [{"type": "summary_text", "text": text} for text in ("One", "Two")]
    delta = {"type": "response.reasoning_summary_text.delta", "item_id": "rs_1"}
    events = [delta | {"summary_index": n, "delta": s["text"]} for n, s in enumerate(summary)]
    output = [{"type": "reasoning", "id": "rs_1", "summary": summary}]
    events.append({"type": "response.completed", "response": {"output": output}})
    assert (await relay_events(chats, events)).parts[0].text == "One\n\nTwo"


async def test_a_generated_image_is_shown_once(chats):
    image = {"type": "image_generation_call", "id": "ig_1", "status": "completed", "result": PNG}
    events = [
        {"type": "response.image_generation_call.partial_image", "partial_image_b64": "AAAA"},
        {"type": "response.output_item.done", "output_index": 0, "item": image},
        {"type": "response.completed", "response": {"output": [image]}},
    ]
    assert (await relay_events(chats, events)).parts == [File("image/png", PNG)]
