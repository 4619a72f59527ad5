"""A result that is stored after the assistant has gone on talking."""

import json

import pytest

from actors import Budget, Message
from tests.history.prompts import every_provider, prompt, prompt_of
from tests.history.providers import PROVIDERS, Anthropic, Gemini, Responses
from tests.history.test_repairs import SEARCH, claude, text

LATE_RESULT = "[An earlier tool call has now ended. Any result is shown above, after the call.]"


def late(p):
    return p.say("user", "q") + p.call("1") + p.say("assistant", "I have asked.") + p.result("1")


@every_provider
@pytest.mark.parametrize("target", [None, *PROVIDERS])
def test_a_request_whose_last_stored_message_is_a_result_ends_with_input(p, target):
    sent = prompt(late(p), format=target and target.format)
    (target or p).check(sent)
    assert Message.of(sent[-1]).role in ("user", "tool")
    assert "I have asked." in json.dumps(sent)
    assert "done" in json.dumps(sent)
    # Responses leaves a result where it is, and its run of items is translated as one message.
    assert (LATE_RESULT in json.dumps(sent)) == (Responses not in (p, target))


@every_provider
def test_the_note_for_a_late_result_stays_once_the_model_has_answered(p):
    first = prompt(late(p), format=p.format)
    rest = p.say("assistant", "Paid.") + p.say("user", "q")
    assert prompt(late(p) + rest, format=p.format) == first + rest
    step = p.call("2") + p.result("2")
    sent = prompt(late(p) + step, format=p.format)
    p.check(sent)
    assert sent == first + step or p is Gemini  # which joins a call to the text before it


@every_provider
def test_a_question_after_a_late_result_needs_no_note(p):
    assert LATE_RESULT not in json.dumps(prompt(late(p) + p.say("user", "q")))


def test_the_note_for_a_late_result_counts_against_the_budget():
    history = [Message.of(wire) for wire in Anthropic.say("user", "old") + late(Anthropic)]
    for limit, length in (48, 6), (47, 5):
        assert len(prompt_of(history, budget=Budget(limit, lambda _: 0))) == length


def test_a_server_call_cannot_stay_open_ahead_of_the_note():
    question, call, _, result = late(Anthropic)
    Anthropic.check(prompt([question, call, *claude(text("Looking."), SEARCH), result]))
