"""What a provider would refuse for ever is mended or left out, and nothing else is."""

import json

import pytest

from actors import Message
from tests.history.prompts import prompt, prompt_of
from tests.history.providers import Anthropic, Chat, Gemini, Responses
from tests.support.inside import message_stored_as

Q, A = Chat.say("user", "q"), Chat.say("assistant", "a")
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}


def claude(*blocks, role="assistant"):
    return [{"role": role, "content": list(blocks)}]


def text(words):
    return {"type": "text", "text": words}


def result(**fields):
    return claude({"type": "tool_result", "tool_use_id": "1"} | fields, role="user")


def model(*parts):
    return [{"role": "model", "parts": list(parts)}]


@pytest.mark.parametrize(
    "empty",
    [
        {"role": "assistant", "content": None},
        {"role": "assistant"},
        {"role": "assistant", "content": None, "tool_calls": [], "refusal": None},
        {"role": "assistant", "content": None, "reasoning_content": "cut off"},
        {"role": "assistant", "content": [], "type": "message", "id": "m", "status": "incomplete"},
        *claude(),
        *claude({"type": "thinking", "thinking": "cut off", "signature": ""}),
        *claude({"type": "compaction", "content": ""}),
        *claude({"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}),
        {"role": "model"},
        *model({"text": ""}, {}),
        *model({"functionCall": {"name": "f", "willContinue": True}}),
        *model({"toolCall": {"id": "1"}}),
    ],
)
def test_a_reply_with_nothing_to_send_is_left_out(empty):
    assert prompt([*Q, empty, *Q], keep_thinking=True) == Q + Q


def test_chats_empty_fields_are_mended():
    refusal = {"role": "assistant", "content": None, "refusal": "No."}
    assert prompt([*Q, refusal])[1] == refusal | {"content": "No."}
    assert prompt([*Q, A[0] | {"tool_calls": []}]) == Q + A
    [answer] = Chat.result("1")
    assert prompt([*Q, *Chat.call("1"), answer | {"content": []}])[2]["content"] == ""
    barely_begun = {"id": "1", "type": "function", "function": {}}
    Chat.check(prompt([*Q, {"role": "assistant", "tool_calls": [barely_begun]}]))


@pytest.mark.parametrize("p", [Chat, Responses])
@pytest.mark.parametrize(
    "arguments", ['{"port": "Bre', '{"n": NaN}', '{"a": "\\ud83c"}', "[" * 9999]
)
def test_arguments_that_are_not_json_are_wrapped_in_json(p, arguments):
    wrapped = json.dumps({"invalid_json": arguments}, separators=(",", ":"))
    sent = prompt(Q + p.call("1", arguments=arguments) + p.result("1"))
    assert sent == Q + p.call("1", arguments=wrapped) + p.result("1")


@pytest.mark.parametrize("p", [Chat, Responses])
def test_two_calls_with_one_id_each_keep_their_result(p):
    results = [json.loads(json.dumps(p.result("1")[0]).replace("done", n)) for n in ("x", "y")]
    sent = prompt(Q + p.call("1", "1") + results)
    p.check(sent)
    assert [wire for wire in sent if wire in results] == results


def test_chat_gets_its_system_message_first_when_it_is_named():
    system = Chat.say("system", "rules")
    assert prompt(Q + A + system + Q, format="openai-chat") == system + Q + A + Q
    assert prompt(Q + A + system + Q) == Q + A + system + Q


@pytest.mark.parametrize("p", [Chat, Anthropic])
def test_only_a_last_assistant_message_is_trimmed_for_anthropic(p):
    start = Q + p.say("assistant", "It is ")
    assert prompt(start, inline_system=False) == Q + p.say("assistant", "It is")
    assert prompt(start + Q, format="anthropic") == start + Q


@pytest.mark.parametrize("failure", [{"is_error": True}, {"status": "failed"}])
@pytest.mark.parametrize("content", [{}, {"content": " "}, {"content": [text("")]}])
def test_a_failed_result_always_gives_a_reason(failure, content):
    sent = prompt(Q + Anthropic.call("1") + result(**failure, **content))
    assert sent[2:] == result(**failure, content="The tool call failed and gave no reason.")


def test_a_result_never_has_both_a_status_and_is_error():
    sent = prompt(Q + Anthropic.call("1") + result(content="x", status="failed", is_error=True))
    assert sent[2:] == result(content="x", status="failed")


def test_an_interrupted_result_names_its_calls_toolset():
    [use] = Anthropic.call("1")[0]["content"]
    sent = prompt(Q + claude(use | {"toolset_name": "browser"}))
    assert sent[2]["content"][0]["toolset_name"] == "browser"


def test_a_server_call_without_a_result_is_sent_only_while_it_is_last():
    paused = Q + claude(text("Looking."), SEARCH)
    assert prompt(paused) == paused
    assert prompt(paused + Q) == Q + claude(text("Looking.")) + Q
    assert prompt(paused + claude(FOUND) + Q) == paused + claude(FOUND) + Q
    assert prompt(Q + claude(FOUND, text("a"))) == Q + claude(text("a"))


def test_server_code_that_waits_for_a_client_tool_is_sent_until_the_next_question():
    [use] = Anthropic.call("1")[0]["content"]
    caller = {"caller": {"type": "code_execution_20250825", "tool_id": "s"}}
    history = Q + claude(SEARCH | {"name": "code_execution"}, use | caller) + Anthropic.result("1")
    assert prompt(history) == history
    assert prompt(history + Q) == Q + claude(use) + Anthropic.result("1") + Q


def test_the_call_of_a_model_that_handed_over_is_not_answered():
    [use] = Anthropic.call("1")[0]["content"]
    rest = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}, text("a")
    assert prompt(Q + claude(use, *rest)) == Q + claude(*rest)


def test_a_whole_anthropic_reply_stored_as_a_dict_is_sent_as_a_message():
    reply = claude(text("a"))[0] | {"id": "1", "type": "message", "stop_reason": "end_turn"}
    assert prompt([*Q, reply]) == Q + claude(text("a"))


def gemini_response(output, **fields):
    response = {"id": "1", "name": "f", "response": {"output": output}} | fields
    return [{"role": "user", "parts": [{"functionResponse": response}]}]


LATE = {
    Anthropic: Anthropic.call("1") + result(content="started", status="running"),
    Responses: [Responses.call("1")[0] | {"async": True}],
    Gemini: Gemini.call("1") + gemini_response("started", willContinue=True),
}


def late_result(p):
    question, answer = p.say("user", "q"), p.say("assistant", "a")
    return question + LATE[p] + answer + 2 * (question + answer) + p.result("1")


@pytest.mark.parametrize("p", LATE)
def test_a_running_calls_result_is_sent_turns_later(p):
    assert prompt(late_result(p)) == prompt(late_result(p), format=p.format) == late_result(p)


@pytest.mark.parametrize("p", [Anthropic, Responses])
def test_a_late_result_goes_with_its_call_under_any_budget(p):
    sent = [prompt(late_result(p), tokens) for tokens in range(45, 120)]
    for one in sent:
        p.check(one)
    # Without its call, the result leaves a note, so that the request still ends with input.
    assert {len(one) for one in sent} == {3, 5, len(late_result(p))}


@pytest.mark.parametrize(
    "fields",
    [
        {"content": "x", "clear_at": "next_user_message"},
        {"content": [text("x")], "clear_at": "never"},
        {"content": "x", "output_config": {"effort": "low"}},
        {"output_config": {"effort": "low"}},
    ],
)
def test_anthropics_system_message_for_one_turn_stays_in_that_turn(fields):
    history = [*Q, {"role": "system"} | fields, *A, *Q]
    assert prompt(history, inline_system=False, system="rules") == history
    assert prompt(history, 9, format="anthropic") == Q


@pytest.mark.parametrize("reference", [{"type": "item_reference", "id": "fc_1"}, {"id": "fc_1"}])
def test_a_reference_may_stand_for_a_call_or_for_an_output(reference):
    history = [*Q, reference, *Responses.result("1")]
    assert prompt(history) == history
    assert "done" in json.dumps(prompt(history, format="anthropic"))
    history = [*Q, *Responses.call("1"), reference | {"id": "fco_1"}]
    assert prompt(history) == history


def test_an_output_needs_no_call_id():
    history = [*Q, {"type": "function_call_output", "output": "done"}]
    assert prompt(history) == history
    assert "done" in json.dumps(prompt(history, format="gemini"))


def test_a_compaction_trigger_is_sent_only_while_it_is_last():
    trigger = [{"type": "compaction_trigger"}]
    assert prompt(Q + trigger) == Q + trigger
    assert prompt(Q + trigger + A + Q) == Q + A + Q


@pytest.mark.parametrize(
    "item",
    [
        {"type": "clock_call", "id": "1", "call_id": "1"},
        {"type": "computer_call", "call_id": "1", "pending_safety_checks": [{"id": "check"}]},
        {"type": "video_read_call", "call_id": "1", "status": "in_progress"},
        {"type": "message", "role": "assistant", "content": []},
    ],
)
def test_an_item_that_cannot_be_sent_takes_its_reasoning_with_it(item):
    assert prompt([*Q, *Responses.think("hm"), item, *A]) == Q + A


def test_reasoning_is_not_sent_ahead_of_another_providers_reply():
    history = Q + Responses.think("hm") + Gemini.say("assistant", "a")
    assert prompt(history, format="openai-responses") == Q + Responses.say("assistant", "a")


def test_an_interrupted_output_goes_to_the_program_that_made_the_call():
    caller = {"type": "program", "caller_id": "p"}
    assert prompt([*Q, Responses.call("1")[0] | {"caller": caller}])[-1]["caller"] == caller


def test_geminis_responses_go_in_one_content_in_the_order_of_their_calls():
    question = Gemini.say("user", "q")
    calls = model(*({"function_call": {"name": name}} for name in "fgf"))
    f1, g, f2 = (
        {"function_response": {"name": name, "response": {"n": n}}} for n, name in enumerate("fgf")
    )
    stored = [{"role": "tool", "parts": [g]}, {"role": "user", "parts": [f1, f2]}]
    sent = prompt(question + calls + stored)
    assert sent == [*question, *calls, {"role": "user", "parts": [f1, g, f2]}]


def test_a_gemini_call_joins_the_chunks_before_it_and_a_bare_signature_stays():
    question, [call] = Gemini.say("user", "q"), Gemini.call("1")[0]["parts"]
    signed = {"text": "", "thoughtSignature": "c2ln"}
    history = question + model({"text": "a"}) + model(signed) + model(call) + Gemini.result("1")
    assert prompt(history) == question + model({"text": "a"}, signed, call) + Gemini.result("1")


def test_an_opaque_message_is_never_repaired():
    wire = {"role": "assistant", "content": [text("")], "tool_calls": [{"id": "1"}]}
    history = [*map(Message.of, Q + Chat.call("1")), Message.of(wire, role="assistant")]
    assert prompt_of(history, inline_system=False)[-1] == wire


@pytest.mark.parametrize(
    ("name", "role", "wire", "p"),
    [
        (
            "openai-chat",
            "system",
            {"role": "system", "content": "x", "clear_at": "never"},
            Anthropic,
        ),
        ("openai-chat", "assistant", A[0] | {"type": "message", "phase": "commentary"}, Responses),
        ("anthropic", "user", {"role": "user", "content": [text("x")], "name": "ann"}, Chat),
        ("opaque", "assistant", Gemini.say("assistant", "x")[0], Gemini),
    ],
)
def test_a_message_stored_under_another_formats_name_still_goes_as_it_came(name, role, wire, p):
    stored = message_stored_as(role, wire, name)
    assert prompt_of([Message.user("q"), stored], format=p.format)[1:] == [wire]


def test_fields_that_anthropic_refuses_are_mended():
    [use] = Anthropic.call("1")[0]["content"]
    assert prompt(Q + claude(use | {"input": ""}))[1:2] == claude(use)
    assert prompt([Q[0] | {"clear_at": "never"}]) == Q


def test_an_async_call_is_not_given_up_on():
    history = Q + LATE[Responses] + A + Q
    assert prompt(history) == history


def test_reasoning_is_left_out_with_a_reply_that_another_forms_repair_leaves_out():
    assert prompt([*Q, *Responses.think("hm"), {"role": "assistant", "content": None}, *Q]) == Q + Q


def test_gemini_calls_that_were_streamed_apart_are_answered_together():
    question, results = Gemini.say("user", "q"), Gemini.result("1", "2")
    sent = prompt(question + Gemini.call("1") + Gemini.call("2") + results)
    assert (len(sent), sent[2:]) == (3, results)


def test_a_gemini_response_is_always_an_object():
    sent = prompt(Gemini.say("user", "q") + Gemini.call("1") + gemini_response("", response="done"))
    assert sent[2:] == Gemini.result("1")
