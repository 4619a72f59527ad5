"""What is sent once a window has evicted the start of the oldest turn.

This tests the private module `actors._history.prompt`.
"""

import pytest

from actors import Budget, ContextOverflow, Message
from actors._history.prompt import build_prompt, without_cut_turn
from tests.history.prompts import every_provider, tool_turn
from tests.history.providers import Chat
from tests.support import A, U, words


def prompt(wires, tokens=None, **options):
    budget = tokens and Budget(tokens, words)
    return build_prompt([Message.of(wire) for wire in wires], budget=budget, **options)


@every_provider
def test_a_count_window_leaves_no_result_without_its_call(p):
    history = tool_turn(p) + p.say("user", "next")
    assert prompt(history[-3:], cut=True) == p.say("user", "next")


@every_provider
def test_a_turn_with_forty_results_is_sent_whole_or_not_at_all(p):
    ids = [str(n) for n in range(40)]
    history = p.say("user", "q") + p.call(*ids) + p.result(*ids)
    assert prompt(history, 5000) == history
    with pytest.raises(ContextOverflow, match="budget is 100") as caught:
        prompt(history, 100)
    assert caught.value.budget == 100
    assert prompt(history, caught.value.needed) == history
    with pytest.raises(ContextOverflow):
        prompt(history, caught.value.needed - 1)
    with pytest.raises(ContextOverflow, match="no user message") as caught:
        prompt(history[1:], cut=True)
    assert (caught.value.needed, caught.value.budget) == (None, None)


@every_provider
def test_a_window_that_opens_with_an_answer_gives_a_prompt_that_opens_with_a_question(p):
    assert prompt(p.say("assistant", "a") + p.say("user", "q"), cut=True) == p.say("user", "q")


def test_dropping_a_partly_evicted_turn_keeps_the_system_text_and_tool_definitions():
    tools = {"type": "additional_tools", "role": "developer", "tools": []}
    reminder = {"role": "system", "content": "for that turn", "clear_at": "never"}
    kept, question = [*Chat.say("system", "rules"), tools], Chat.say("user", "q")
    history = [*kept, reminder, *Chat.say("assistant", "a"), *question]
    assert prompt(history, cut=True) == kept + question
    assert prompt(kept, cut=True) == kept


def test_frameworks_get_the_opening_and_a_summary_but_not_a_cut_turn():
    summary = Message.of({"parts": [{"part_kind": "compaction", "content": "x"}]}, role="assistant")
    assert build_prompt([A("a"), U("q")]) == [A("a").to_dict(), U("q").to_dict()]
    assert without_cut_turn([A("a"), U("q")]) == [U("q")]
    assert without_cut_turn([A("a"), summary, U("q")]) == [summary, U("q")]


@pytest.mark.parametrize(
    "summary",
    [
        {"type": "compaction", "encrypted_content": "abc"},
        {"role": "assistant", "content": [{"type": "compaction", "content": "so far"}]},
    ],
)
def test_a_providers_compaction_may_open_the_dialogue(summary):
    history = [summary, *Chat.say("user", "q")]
    assert prompt(Chat.say("assistant", "cut") + history, cut=True) == history
