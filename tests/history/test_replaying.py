"""What one server wrote, or a user labelled, and a provider would refuse to be sent."""

import base64
import json
import time

import pytest

from actors import Message
from tests.history.prompts import every_provider, prompt
from tests.history.providers import PROVIDERS, Anthropic, Chat, Gemini, Responses
from tests.history.test_repairs import FOUND, SEARCH, A, Q, claude, result, text
from tests.history.test_translation import holding, sent_to

[USE] = Anthropic.call("1")[0]["content"]
MCP = {"type": "mcp_tool_use", "id": "s", "name": "f", "server_name": "shop", "input": {}}


@pytest.mark.parametrize("call", [SEARCH, MCP])
def test_a_server_call_beside_a_clients_call_is_sent_while_only_results_follow(call):
    history = Q + claude(call, USE) + Anthropic.result("1")
    assert sent_to(Anthropic, history) == history
    assert sent_to(Anthropic, history + Q) == Q + claude(USE) + Anthropic.result("1") + Q
    history[-1]["content"].append(text("and also"))
    assert sent_to(Anthropic, history)[1:2] == claude(USE)


def test_a_server_call_whose_result_came_after_the_clients_is_always_sent():
    history = Q + claude(SEARCH, USE) + Anthropic.result("1") + claude(FOUND, text("a")) + Q
    assert sent_to(Anthropic, history) == history


@pytest.mark.parametrize(
    "thinking",
    [
        {"reasoning_content": "hm"},
        {"reasoning": None},
        {"reasoning_details": [{"type": "reasoning.text", "text": "hm"}]},
        {"thinking_blocks": [{"type": "thinking", "thinking": "hm", "signature": "s"}]},
    ],
)
@pytest.mark.parametrize("format", [None, "openai-chat"])
def test_chats_thinking_is_sent_only_beside_the_newest_turns_calls(thinking, format):
    [call], answer = Chat.call("1"), Chat.result("1")
    turn = [*Q, call | thinking, *answer, A[0] | thinking]
    expected = [*Q, call, *answer, *A, *Q, call | thinking, *answer, *A]
    assert prompt(turn + turn, format=format) == expected
    assert prompt(turn + turn, format=format, keep_thinking=True) == turn + turn


def response_items(message=None, reasoning=None, call=None):
    said = [{"type": "output_text", "text": "a", "annotations": []}]
    items = [
        ({"type": "reasoning", "summary": []}, reasoning),
        ({"type": "message", "role": "assistant", "content": said}, message),
        (Responses.call("1")[0], call),
    ]
    return [*Q, *(item | {"id": id} if id else item for item, id in items), *Responses.result("1")]


@pytest.mark.parametrize("format", [None, "openai-responses"])
def test_only_item_ids_like_openais_own_are_sent(format):
    own = response_items("msg_1", "rs_1", "fc_" + "a" * 61)
    assert prompt(own, format=format) == own
    for ids in [
        ("gen-17", "gen-18", "__fake_id__"),
        ("msg_" + "a" * 76, "rs_" + "a" * 62, "fc_a.b"),
        ("item_1", "msg_1", "call_1"),
    ]:
        assert prompt(response_items(*ids), format=format) == response_items()


@every_provider
def test_every_answer_that_is_sent_to_responses_says_that_it_is_a_message(p):
    sent = sent_to(Responses, Q + A + Q + p.say("assistant", "a"))
    assert sent == 2 * [*Q, {"type": "message", "role": "assistant", "content": "a"}]


def marked(block, **options):
    return block | {"cache_control": {"type": "ephemeral", **options}}


@pytest.mark.parametrize("format", [None, "anthropic"])
def test_only_the_newest_four_cache_marks_are_sent(format):
    question = claude(marked(text("q")), role="user")
    assert prompt(5 * question, format=format) == Anthropic.say("user", "q") + 4 * question

    call = claude(marked(USE | {"input": {"content": [marked(text("an argument"))]}}))
    step = call + result(content=[marked(text("a")), marked(text("b"))])
    sent = prompt(2 * question + step + question, format=format)
    assert sent == 2 * Anthropic.say("user", "q") + step + question


def test_a_short_cache_mark_is_not_sent_ahead_of_a_long_one():
    short, long = (claude(marked(text("q"), ttl=ttl), role="user") for ttl in ("5m", "1h"))
    assert prompt(short + long + short) == Anthropic.say("user", "q") + long + short


def test_responses_fields_that_are_only_output_are_left_out():
    chunk = {"stdout": "", "stderr": "", "outcome": {"type": "timeout"}}
    shell = {"type": "shell_call", "call_id": "s", "action": {"commands": ["ls"]}}
    printed = {"type": "shell_call_output", "call_id": "s", "output": [chunk]}
    custom = {"type": "custom_tool_call", "call_id": "c", "name": "f", "input": ""}
    [call], by = Responses.call("1"), {"created_by": "user_1"}
    stored = [
        shell | by,
        printed | by | {"output": [chunk | by]},
        custom | {"status": "completed"},
        call | {"status": None, "parsed_arguments": {}},
    ]
    assert sent_to(Responses, Q + stored)[1:5] == [shell, printed, custom, call]


def test_anthropics_fields_that_are_only_output_are_left_out():
    cited = {"type": "char_location", "cited_text": "a", "document_index": 0}
    cited |= {"document_title": None, "start_char_index": 0, "end_char_index": 1}
    stored = text("a") | {"citations": [cited | {"file_id": "file_1"}], "parsed_output": None}
    assert sent_to(Anthropic, Q + claude(stored)) == Q + claude(text("a") | {"citations": [cited]})


def test_chats_fields_that_are_only_output_are_left_out_and_unknown_ones_stay():
    [stored] = Chat.call("1")
    stored["tool_calls"][0]["index"] = 0
    stored["tool_calls"][0]["function"]["parsed_arguments"] = {}
    sent = prompt([*Q, stored | {"annotations": [], "parsed": None, "unknown": 1}])
    assert sent[1] == Chat.call("1")[0] | {"unknown": 1}


def test_a_spoken_answer_is_sent_by_its_id_until_that_expires_and_then_as_its_transcript():
    def sent(seconds_left):
        expiry = int(time.time()) + seconds_left
        audio = {"id": "audio_1", "data": "AAAA", "transcript": "a", "expires_at": expiry}
        return sent_to(Chat, [*Q, {"role": "assistant", "content": None, "audio": audio}])[1:]

    assert sent(3600) == [{"role": "assistant", "content": None, "audio": {"id": "audio_1"}}]
    assert sent(-1) == A


def encoded(data):
    return base64.b64encode(data).decode()


@pytest.mark.parametrize(
    ("fields", "media_type"),
    [
        ({"file_url": "https://example.com/deck.pptx"}, "presentationml.presentation"),
        ({"file_url": "https://example.com/page.HTML?a=b.pdf#c"}, "text/html"),
        ({"file_url": "https://example.com/data.json"}, "application/json"),
        ({"file_url": "https://example.com/get", "filename": "data.json"}, "application/json"),
        ({"file_url": "https://example.com/plan.dwgx"}, "application/octet-stream"),
        ({"file_data": "AAAA", "filename": "deck.pptx"}, "presentationml.presentation"),
    ],
)
def test_a_file_that_is_named_as_something_else_is_not_called_a_pdf(fields, media_type):
    history = holding(Responses, {"type": "input_file", **fields})
    assert Message.of(history[0]).parts[0].media_type.endswith(media_type)
    assert prompt(history, format="openai-responses") == history
    for p in Chat, Anthropic:
        assert "was left out" in json.dumps(sent_to(p, history))
    assert "application/pdf" not in json.dumps(sent_to(Gemini, history))


@pytest.mark.parametrize("url", ["https://example.com", "https://example.com/pdf/2401.01234v2"])
def test_a_file_whose_address_names_no_type_is_taken_for_a_pdf(url):
    [sent] = sent_to(Anthropic, holding(Responses, {"type": "input_file", "file_url": url}))
    assert sent["content"] == [{"type": "document", "source": {"type": "url", "url": url}}]


JPEG, BITMAP, PDF = encoded(b"\xff\xd8\xff\xe0 a photo"), encoded(b"BM a bitmap"), "JVBERi0="


def relabelled(wires, old, new):
    return json.loads(json.dumps(wires).replace(old, new))


@pytest.mark.parametrize("source", PROVIDERS)
@pytest.mark.parametrize("target", [None, *PROVIDERS])
@pytest.mark.parametrize("label", ["image/png", "image/jpg"])
def test_an_image_is_sent_as_the_type_that_its_bytes_show(source, target, label):
    history = relabelled(source.show(JPEG), "image/png", label)
    expected = relabelled((target or source).show(JPEG), "image/png", "image/jpeg")
    assert prompt(history, format=target and target.format) == expected


def test_an_image_in_a_result_is_relabelled_and_keeps_its_settings():
    [image] = Responses.show(JPEG)[0]["content"]
    output = Responses.result("1")[0] | {"output": [image | {"detail": "low"}]}
    for history in (
        [*Q, *Responses.call("1"), output],
        Q + Anthropic.call("1") + result(content=Anthropic.show(JPEG)[0]["content"]),
    ):
        assert prompt(history) == relabelled(history, "image/png", "image/jpeg")


@pytest.mark.parametrize("p", [Chat, Responses, Anthropic])
def test_what_is_labelled_as_an_image_and_is_none_goes_as_what_it_is_or_as_a_note(p):
    [sent] = sent_to(p, p.show(PDF))
    assert sent["content"][0]["type"] in ("file", "input_file", "document")
    assert "application/pdf" in json.dumps(sent)
    assert "was left out" in json.dumps(sent_to(p, p.show(BITMAP)))


def test_an_image_of_a_type_that_anthropic_refuses_becomes_a_note():
    history = relabelled(Anthropic.show(BITMAP), "image/png", "image/bmp")
    assert "was left out" in json.dumps(sent_to(Anthropic, history))


def test_a_clip_is_sent_in_the_format_that_its_bytes_show():
    clip = {"data": encoded(b"ID3 a song"), "format": "wav"}
    history = holding(Chat, {"type": "input_audio", "input_audio": clip})
    assert sent_to(Chat, history) == relabelled(history, "wav", "mp3")


@pytest.mark.parametrize(
    ("label", "data"),
    [("Text/CSV", b"BMI,age"), ("text/plain", b"GIF is"), ("application/x-own", b"PK\x03\x04")],
)
def test_a_file_that_only_begins_like_another_type_goes_as_it_came(label, data):
    file = {"type": "input_file", "file_data": f"data:{label};base64,{encoded(data)}"}
    assert prompt(holding(Responses, file)) == holding(Responses, file)
