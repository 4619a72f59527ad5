"""What `turn.prompt` sends for a history."""

import json

import pytest
from openai.types.responses import ResponseInputItemParam
from pydantic import TypeAdapter

from actors import Budget, ContextOverflow, Message
from tests.history.prompts import every_provider, prompt, prompt_of, tool_turn
from tests.history.providers import Anthropic, Chat, Gemini, Responses
from tests.support import words


@pytest.mark.thorough
@every_provider
def test_no_budget_cuts_between_a_call_and_its_result(p):
    history = tool_turn(p, "one") + tool_turn(p, "two") + p.say("user", "three")
    sent = {json.dumps(prompt(history, tokens)) for tokens in range(9, 200)}
    assert sent == {json.dumps(history[start:]) for start in (0, 4, 8)}


@every_provider
@pytest.mark.parametrize("answered", [(), ("1",)])
def test_an_unanswered_call_gets_an_interrupted_result(p, answered):
    results = p.result(*answered) if answered else []
    sent = prompt(p.say("user", "q") + p.call("1", "2") + results + p.say("user", "hello?"))
    p.check(sent)
    assert json.dumps(sent).count("interrupted") == 2 - len(answered)
    assert sent[-1:] == p.say("user", "hello?")


@every_provider
def test_two_turns_with_the_same_call_id_both_stay_whole(p):
    assert prompt(tool_turn(p) + tool_turn(p)) == tool_turn(p) + tool_turn(p)


@every_provider
def test_arguments_and_thinking_count_against_the_budget(p):
    long = "word " * 2000
    for costly in p.call("1", arguments=json.dumps({"type": "file", "x": long})), p.think(long):
        with pytest.raises(ContextOverflow):
            prompt(p.say("user", "q") + costly + p.say("assistant", "a"), 1900, keep_thinking=True)


@every_provider
def test_the_system_message_stays_first_in_a_small_budget(p):
    history = p.say("system", "rules") + 10 * (p.say("user", "q") + p.say("assistant", "a"))
    assert prompt(history, 30) == history[:3]


def test_older_thinking_is_left_out_unless_it_is_asked_for():
    old = Anthropic.say("assistant", "a")
    thought = {
        "role": "assistant",
        "content": Anthropic.think("old")[0]["content"] + old[0]["content"],
    }
    question = Anthropic.say("user", "q")
    history = [*question, thought, *question, *Anthropic.think("new")]
    assert prompt(history) == [*question, *old, *history[2:]]
    assert prompt(history, keep_thinking=True) == history


@every_provider
@pytest.mark.parametrize("format", [False, True])
def test_messages_before_the_first_question_are_sent_if_nothing_was_evicted(p, format):
    greeting, question = p.say("assistant", "Ferry or train?"), p.say("user", "q")
    options = {"format": p.format} if format else {}
    assert prompt(greeting + question, **options) == greeting + question
    assert prompt(greeting, **options) == greeting
    history = p.call("1") + p.result("1") + question
    sent = prompt(history, **options)
    p.check(sent)
    assert sent[-3:] == history


def test_a_budget_leaves_the_opening_out_like_any_old_turn():
    history = Chat.say("assistant", "hello") + Chat.say("user", "q")
    assert prompt(history, 18) == history
    assert prompt(history, 17) == history[1:]


def test_context_follows_an_opening_when_there_is_no_question():
    sent = prompt(Chat.say("assistant", "hello"), context="facts", format="gemini")
    assert sent == Gemini.say("assistant", "hello") + Gemini.say("user", "facts")


def test_system_replaces_what_is_pinned_and_counts_even_when_it_is_left_out():
    history = Chat.say("system", "stored") + Chat.say("user", "q")
    assert prompt(history, system="given") == Chat.say("system", "given") + history[1:]
    assert prompt(history, 20, system="a b c", inline_system=False) == history[1:]
    assert prompt(history, inline_system=False) == history[1:]
    with pytest.raises(ContextOverflow):
        prompt(history, 19, system="a b c", inline_system=False)
    assert prompt([], system="given") == Chat.say("system", "given")


@pytest.mark.parametrize("part", ["text", "input_text"])
def test_context_goes_with_the_newest_question_in_its_own_form(part):
    old, new = Chat.say("user", "old"), {"role": "user", "content": [{"type": part, "text": "q"}]}
    assert prompt(old + old, context="facts") == old + Chat.say("user", "facts\n\nold")
    assert prompt([new], context="facts")[0]["content"] == [
        {"type": part, "text": "facts"},
        *new["content"],
    ]
    with pytest.raises(ContextOverflow):
        prompt(old, 50, context="word " * 50)


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,BASE64"}},
        {"type": "input_audio", "input_audio": {"data": "BASE64"}},
        {"type": "input_file", "file_data": "BASE64"},
        {"type": "image", "source": {"type": "base64", "data": "BASE64"}},
        {"type": "document", "source": {"type": "base64", "data": "BASE64"}},
    ],
)
def test_media_is_never_tokenised_and_takes_a_flat_allowance(part):
    history = [Message.of({"role": "user", "content": [part]})]

    def count(text):
        raise AssertionError(text)

    assert len(prompt_of(history, budget=Budget(1608, count))) == 1
    with pytest.raises(ContextOverflow):
        prompt_of(history, budget=Budget(1608, count, reserve=1))


def test_anthropic_results_are_gathered_into_one_message_ahead_of_its_text():
    first, second = Anthropic.result("1"), Anthropic.result("2")
    text = {"type": "text", "text": "note"}
    expected = [*first[0]["content"], *second[0]["content"], text]
    first[0]["content"].insert(0, text)
    sent = prompt(Anthropic.say("user", "q") + Anthropic.call("1", "2") + first + second)
    assert sent[2:] == [{"role": "user", "content": expected}]


def test_blank_text_is_removed_only_for_anthropic():
    history = Chat.say("user", " ") + Chat.say("assistant", "") + Chat.say("user", "q")
    assert prompt(history) == history
    assert prompt(history, inline_system=False) == Chat.say("user", "(empty message)") + history[2:]


def test_reasoning_stays_with_its_item_and_hosted_calls_need_no_output():
    search = {"type": "web_search_call", "id": "1", "status": "completed"}
    history = [*Responses.say("user", "q"), *Responses.think("first"), search]
    assert prompt(history + Responses.think("stranded")) == history


@pytest.mark.thorough
@pytest.mark.parametrize(
    "kind",
    [
        *("function_call", "custom_tool_call", "computer_call", "shell_call", "local_shell_call"),
        *("apply_patch_call", "tool_search_call", "mcp_approval_request"),
    ],
)
def test_each_kind_of_interrupted_call_gets_an_output_that_the_sdks_types_accept(kind):
    id = "ctc_1" if kind == "custom_tool_call" else "fc_1"
    history = [*Responses.say("user", "q"), {"type": kind, "id": id, "call_id": "1"}]
    *same, output = prompt(history)
    assert same == history
    assert TypeAdapter(ResponseInputItemParam).validate_python(output)["type"] == output["type"]
    assert prompt([*history, output]) == [*history, output]


@pytest.mark.parametrize(
    "wire",
    [
        {"role": "user", "content": [{"type": "text", "text": "data:;base64, " + "word " * 3000}]},
        {"parts": [{"content": {"type": "file", "content": "word " * 3000}}]},
        {"parts": [{"content": {f"word {n}": None for n in range(3000)}}]},
    ],
    ids=["like a data URL", "like a file", "only keys"],
)
def test_text_counts_against_the_budget_whatever_field_holds_it(wire):
    history = [Message.of(wire, role=None if "role" in wire else "user")]
    with pytest.raises(ContextOverflow):
        prompt_of(history, budget=Budget(2500, words))


def test_a_wrong_budget_or_counter_is_named():
    with pytest.raises(ValueError, match="must be a Budget"):
        prompt_of([Message.user("q")], budget=100)
    with pytest.raises(ValueError, match="must return an int"):
        prompt_of([Message.user("q")], budget=Budget(100, str.split))
