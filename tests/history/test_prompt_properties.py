"""This tests the private module `actors._history.prompt`."""

import copy
import json
import re

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from actors import Budget, ContextOverflow, Message, MessageWindow, TokenWindow, TurnWindow
from actors._history.prompt import build_prompt
from tests.history.providers import PROVIDERS, Anthropic, Chat, Gemini, Responses
from tests.support import roomy

pytestmark = pytest.mark.thorough

TEXT = st.sampled_from(["", " ", "w", "w w w", "w " * 30])
IDS = st.lists(st.sampled_from("123"), min_size=1, max_size=3, unique=True)
ODD_IDS = st.lists(st.sampled_from(["1", "2", "a.b:0", "x" * 70]), min_size=1, max_size=3)
FORM = st.sampled_from(PROVIDERS)
BUDGET = st.none() | st.integers(1, 400) | st.integers(1600, 4000)


def count(text):
    return text.split().count("w")


def spent(prompt):
    """The least that `prompt` can cost."""
    text = json.dumps(prompt)
    images = text.count("image/png")
    return count(text.replace('"', " ").replace("\\n", " ")) + 8 * len(prompt) + 1600 * images


def whole_turn(p):
    step = IDS.map(lambda ids: p.call(*ids) + p.result(*ids))
    return st.lists(step, max_size=3).map(
        lambda steps: p.say("user", "w") + sum(steps, []) + p.say("assistant", "w w")  # noqa: RUF017
    )


def debris(p, ids=IDS):
    return st.one_of(
        st.builds(p.say, st.sampled_from(["user", "assistant"]), TEXT),
        st.just(p.say("system", "w w")),
        st.builds(p.think, TEXT),
        st.just(p.show()),
        ids.map(lambda ids: p.call(*ids)),
        ids.map(lambda ids: p.result(*ids)),
    )


def with_status(status):
    [message] = Anthropic.result("1")
    return [message | {"content": [message["content"][0] | {"status": status}]}]


SERVER_CALL = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
ODDITIES = st.sampled_from(
    [
        [{"role": "assistant", "content": None}],
        [{"role": "user", "content": []}],
        [{"role": "model"}],
        Chat.call("1", arguments='{"port": "Bre'),
        Responses.call("2", arguments=""),
        [Responses.call("1")[0] | {"async": True}],
        [{"type": "compaction_trigger"}],
        [{"type": "compaction", "encrypted_content": "sealed"}],
        with_status("running"),
        with_status("completed"),
        [{"role": "assistant", "content": [SERVER_CALL]}],
        [{"role": "system", "content": "w", "clear_at": "next_user_message"}],
    ]
)


def flat(pieces):
    return [wire for piece in pieces for wire in piece]


@st.composite
def histories(draw, *, damaged):
    p = draw(FORM)
    piece = st.one_of(debris(p), debris(p), whole_turn(p)) if damaged else whole_turn(p)
    return p, flat(draw(st.lists(piece, max_size=12)))[draw(st.integers(0, 3 * damaged)) :]


MIXED = st.lists(
    st.one_of(*(debris(p, ODD_IDS) for p in PROVIDERS), *map(whole_turn, PROVIDERS), ODDITIES),
    max_size=14,
).map(flat)


def check_prompt(p, wires, tokens, cut, reserve=0, **options):
    history, before = [Message.of(wire) for wire in wires], copy.deepcopy(wires)
    options |= {"budget": tokens and Budget(tokens, count, reserve=reserve), "cut": cut}
    try:
        sent = build_prompt(history, **options)
    except ContextOverflow as error:
        if error.needed is None:
            assert cut and all(message.role != "user" for message in history)
        else:
            assert error.needed > error.budget == tokens
        return
    p.check(sent)
    if sent and history and history[-1].role == "tool":
        assert Message.of(sent[-1]).role != "assistant"
    assert not tokens or spent(sent) + reserve <= tokens
    assert build_prompt(history, **options) == sent
    for wire in sent:
        wire.clear()
    assert [message.to_dict() for message in history] == before


@settings(max_examples=1000, derandomize=True, deadline=None, database=None)
@given(
    histories(damaged=True), BUDGET, st.none() | TEXT, st.booleans(), st.booleans(), st.booleans()
)
def test_any_history_gives_a_valid_prompt_that_fits_or_else_overflows(
    case, tokens, context, system, cut, reserves
):
    p, wires = case
    if p is Gemini and all(Message.of(wire).role != "user" for wire in wires):
        context = None  # it would be a plain message, which only `format` makes into a content
    options = {"context": context, "system": "w w w" if system else None}
    options["reserve"] = tokens // 4 if tokens and reserves else 0
    check_prompt(p, wires, tokens, cut, inline_system=p not in (Anthropic, Gemini), **options)


@settings(max_examples=1000, derandomize=True, deadline=None, database=None)
@given(MIXED, st.integers(0, 6), st.integers(0, 3), BUDGET, st.none() | TEXT, st.booleans())
def test_any_mixture_cut_anywhere_gives_a_valid_prompt_in_every_format(
    wires, start, short, tokens, context, thinking
):
    wires = wires[start : len(wires) - short]
    for p in PROVIDERS:
        options = {"context": context, "keep_thinking": thinking, "format": p.format}
        check_prompt(p, wires, tokens, cut=start > 0, **options)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(histories(damaged=False), st.integers(200, 600))
def test_a_sound_history_loses_only_its_oldest_turns(case, tokens):
    history = [Message.of(wire) for wire in case[1]]
    assert build_prompt(history) == build_prompt(history, format=case[0].format) == case[1]
    sent = build_prompt(history, budget=Budget(tokens, count))
    assert sent == case[1][len(case[1]) - len(sent) :]
    assert bool(sent) == bool(history)


@st.composite
def marked_turns(draw):
    """Sound turns whose every message may be in another form, and holds a mark of its own."""
    wires, marks = [], (f"mark{n}" for n in range(1000))
    for _ in range(draw(st.integers(1, 5))):
        wires += draw(FORM).say("user", next(marks))
        for _ in range(draw(st.integers(0, 2))):
            for id in draw(ODD_IDS):
                wires += draw(FORM).call(id, arguments=json.dumps({"x": next(marks)}))
                result = json.dumps(draw(FORM).result(id))
                wires += json.loads(result.replace("done", next(marks)))
        wires += draw(FORM).say("assistant", next(marks))
    return wires


def marks_in(wires):
    return re.findall(r"mark\d+", json.dumps(wires))


WINDOWS = st.one_of(
    st.builds(MessageWindow, st.integers(1, 30)),
    st.builds(TurnWindow, st.integers(1, 5)),
    st.builds(TokenWindow, st.integers(10, 300), st.just(count)),
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(marked_turns(), WINDOWS, st.none() | st.integers(20, 400))
def test_under_any_window_whole_turns_reach_every_provider_in_order(wires, window, tokens):
    async def main():
        async with roomy(window=window) as chats:
            cid = await chats.create("ann")
            await chats.add("ann", cid, *wires)
            async with chats.turn("ann", cid) as turn:
                turn.add(Message.user("mark999"))
                budget = tokens and Budget(tokens, count)
                sent = {p: turn.prompt(format=p.format, budget=budget) for p in PROVIDERS}
                return turn.messages, sent

    remembered, prompts = anyio.run(main)
    questions = [i for i, message in enumerate(remembered) if message.role == "user"]
    suffixes = [marks_in([message.to_dict() for message in remembered[i:]]) for i in questions]
    for p, sent in prompts.items():
        p.check(sent)
        assert marks_in(sent) in (suffixes if tokens else suffixes[:1])
        assert not tokens or spent(sent) <= tokens
