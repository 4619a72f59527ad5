import copy
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from actors import Budget, ContextOverflow, Message
from actors._history.prompt import build_prompt
from tests.history.providers import PROVIDERS, Anthropic

TEXT = st.sampled_from(["", " ", "w", "w w w", "w " * 30])
IDS = st.lists(st.sampled_from("123"), min_size=1, max_size=3, unique=True)


def count(text):
    return text.split().count("w")


def whole_turn(p):
    step = IDS.map(lambda ids: p.call(*ids) + p.result(*ids))
    return st.lists(step, max_size=3).map(
        lambda steps: p.say("user", "w") + sum(steps, []) + p.say("assistant", "w w")  # noqa: RUF017
    )


@st.composite
def histories(draw, *, damaged):
    p = draw(st.sampled_from(PROVIDERS))
    debris = st.one_of(
        st.builds(p.say, st.sampled_from(["user", "assistant"]), TEXT),
        st.just(p.say("system", "w w")),
        st.builds(p.think, TEXT),
        IDS.map(lambda ids: p.call(*ids)),
        IDS.map(lambda ids: p.result(*ids)),
    )
    pieces = draw(
        st.lists(
            st.one_of(debris, debris, whole_turn(p)) if damaged else whole_turn(p), max_size=12
        )
    )
    wires = [wire for piece in pieces for wire in piece]
    return p, wires[draw(st.integers(0, 3 * damaged)) :]


@settings(max_examples=1500, derandomize=True, deadline=None, database=None)
@given(histories(damaged=True), st.none() | st.integers(1, 400), st.none() | TEXT, st.booleans())
def test_any_history_gives_a_valid_prompt_that_fits_or_else_overflows(
    case, tokens, context, system
):
    p, wires = case
    history, before = [Message.of(wire) for wire in wires], copy.deepcopy(wires)
    options = {"context": context, "system": "w w w" if system else None}
    options |= {"budget": tokens and Budget(tokens, count), "inline_system": p is not Anthropic}
    try:
        sent = build_prompt(history, **options)
    except ContextOverflow:
        assert tokens or all(message.role != "user" for message in history)
        return
    p.check(sent)
    if tokens:
        spoken = json.dumps(sent).replace('"', " ").replace("\\n", " ")
        assert count(spoken) + 8 * len(sent) <= tokens
    assert build_prompt(history, **options) == sent
    for wire in sent:
        wire.clear()
    assert [message.to_dict() for message in history] == before


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(histories(damaged=False), st.integers(200, 600))
def test_a_sound_history_loses_only_its_oldest_turns(case, tokens):
    history = [Message.of(wire) for wire in case[1]]
    assert build_prompt(history) == case[1]
    sent = build_prompt(history, budget=Budget(tokens, count))
    assert sent == case[1][len(case[1]) - len(sent) :]
    assert bool(sent) == bool(history)
