import base64
import itertools
import json

import pytest

from actors import Message
from tests.history.prompts import every_provider, prompt, prompt_of, tool_turn
from tests.history.providers import PNG, PROVIDERS, Anthropic, Chat, Gemini, Responses, blocks
from tests.history.test_repairs import FOUND, LATE, SEARCH, A, Q, claude, late_result, model, text

every_pair = pytest.mark.parametrize(("source", "p"), list(itertools.permutations(PROVIDERS, 2)))


def sent_to(p, wires, **options):
    sent = prompt(wires, format=p.format, **options)
    p.check(sent)
    return sent


def as_text(p, wires):
    return json.dumps(sent_to(p, wires))


@every_pair
def test_parallel_calls_and_their_results_are_written_as_the_target_writes_them(source, p):
    def steps(form):
        return form.call("1", "2", arguments='{"city":"Oslo"}') + form.result("1", "2")

    sent = sent_to(p, source.say("user", "q") + steps(source))[1:]
    if p is Gemini:
        for part in sent[0]["parts"]:
            assert base64.b64decode(part["thoughtSignature"]) == b"skip_thought_signature_validator"
        sent[0]["parts"][0]["thoughtSignature"] = "c2lnbmVk"
        del sent[0]["parts"][1]["thoughtSignature"]
    assert sent == steps(p)


@every_pair
def test_an_image_is_translated(source, p):
    assert sent_to(p, source.show()) == p.show()


@pytest.mark.parametrize("p", [Chat, Responses, Anthropic])
def test_geminis_url_safe_base64_becomes_the_standard_kind(p):
    data = base64.urlsafe_b64encode(base64.b64decode(PNG)).decode().rstrip("=")
    assert sent_to(p, Gemini.show(data)) == p.show()


PDF_URL = "data:application/pdf;base64,JVBERi0="
PDFS = {
    Chat: {"type": "file", "file": {"filename": "document.pdf", "file_data": PDF_URL}},
    Responses: {"type": "input_file", "filename": "document.pdf", "file_data": PDF_URL},
    Anthropic: {
        "type": "document",
        "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0="},
    },
    Gemini: {"inlineData": {"mimeType": "application/pdf", "data": "JVBERi0="}},
}
LINK = "https://example.com/a.png"
LINKS = {
    Chat: {"type": "image_url", "image_url": {"url": LINK}},
    Responses: {"type": "input_image", "image_url": LINK, "detail": "auto"},
    Anthropic: {"type": "image", "source": {"type": "url", "url": LINK}},
    Gemini: {"fileData": {"mimeType": "image/png", "fileUri": LINK}},
}
UPLOADS = {
    Chat: {"type": "file", "file": {"file_id": "PRIVATE"}},
    Responses: {"type": "input_image", "file_id": "PRIVATE", "detail": "auto"},
    Anthropic: {"type": "document", "source": {"type": "file", "file_id": "PRIVATE"}},
    Gemini: {
        "file_data": {
            "mime_type": "image/png",
            "file_uri": "https://generativelanguage.googleapis.com/v1beta/files/PRIVATE",
        }
    },
}


def holding(p, part):
    return [{"role": "user", "parts" if p is Gemini else "content": [part]}]


@every_pair
@pytest.mark.parametrize("parts", [PDFS, LINKS], ids=["pdf", "link"])
def test_a_file_or_a_link_is_translated(source, p, parts):
    assert sent_to(p, holding(source, parts[source])) == holding(p, parts[p])


@every_pair
def test_a_file_that_one_provider_holds_becomes_a_note(source, p):
    sent = as_text(p, holding(source, UPLOADS[source]))
    assert "was left out" in sent
    assert "PRIVATE" not in sent


def test_a_text_file_becomes_its_text_and_audio_reaches_only_gemini():
    notes = {"inlineData": {"mimeType": "text/plain", "data": base64.b64encode(b"notes").decode()}}
    assert sent_to(Chat, holding(Gemini, notes)) == Chat.say("user", "notes")
    clip = holding(Chat, {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}})
    blob = {"inlineData": {"mimeType": "audio/wav", "data": "AAAA"}}
    assert sent_to(Gemini, clip) == holding(Gemini, blob)
    assert "was left out" in as_text(Anthropic, clip)


@pytest.mark.parametrize("p", [Chat, Responses, Gemini])
def test_an_image_in_one_of_two_results_is_kept(p):
    [results] = Anthropic.result("1", "2")
    results["content"][0]["content"] = Anthropic.show()[0]["content"]
    sent = as_text(p, [*Q, *Anthropic.call("1", "2"), results])
    assert PNG in sent
    assert "interrupted" not in sent


def test_a_failure_is_marked_where_the_target_can_mark_it():
    [results] = Anthropic.result("1")
    results["content"][0]["is_error"] = True
    sent = sent_to(Gemini, [*Q, *Anthropic.call("1"), results])
    assert sent[2]["parts"][0]["functionResponse"]["response"] == {"error": "done"}
    assert sent_to(Anthropic, sent)[2] == results


@every_pair
def test_another_providers_thinking_is_left_out(source, p):
    history = source.say("user", "q") + source.think("PRIVATE") + source.say("assistant", "a")
    assert "PRIVATE" not in json.dumps(sent_to(p, history, keep_thinking=True))


@every_pair
@pytest.mark.parametrize("id", ["functions.f:0", "x" * 80])
@pytest.mark.parametrize("call_is_native", [False, True])
def test_a_call_and_a_result_in_different_forms_agree_on_an_id(source, p, id, call_is_native):
    caller, answerer = (p, source) if call_is_native else (source, p)
    sent = as_text(p, Q + caller.call(id) + answerer.result(id))
    assert "done" in sent
    assert "interrupted" not in sent


def test_reused_ids_are_made_unique_without_moving_the_prefix():
    shorter, longer = (sent_to(Anthropic, turns * tool_turn(Chat)) for turns in (2, 3))
    assert len({block["id"] for message in longer for block in blocks(message, "tool_use")}) == 3
    assert longer[: len(shorter)] == shorter


def test_calls_without_ids_are_paired_by_name_and_position():
    calls = model(*({"functionCall": {"name": name}} for name in ("a.b", "g", "a.b")))
    responses = [
        {"functionResponse": {"name": name, "response": {"n": n}}}
        for n, name in enumerate(("a.b", "a.b", "g"))
    ]
    _, asked, *answers = sent_to(Chat, [*Q, *calls, {"role": "user", "parts": responses}])
    said = {answer["tool_call_id"]: json.loads(answer["content"])["n"] for answer in answers}
    got = [(call["function"]["name"], said[call["id"]]) for call in asked["tool_calls"]]
    assert got == [("a_b", 0), ("g", 2), ("a_b", 1)]


@every_provider
def test_a_function_call_from_before_ids_is_translated(p):
    call = {"role": "assistant", "function_call": {"name": "f", "arguments": '{"x": "Oslo"}'}}
    sent = as_text(p, [*Q, call, {"role": "function", "name": "f", "content": "done"}])
    assert "Oslo" in sent
    assert "done" in sent
    assert "interrupted" not in sent


def test_the_items_of_one_response_become_one_message():
    said = claude({"type": "output_text", "text": "a"})
    steps = Responses.call("1", "2") + Responses.result("1", "2")
    expected = Chat.call("1", "2")[0] | {"content": "a"}
    assert sent_to(Chat, Q + Responses.think("hm") + said + steps)[1] == expected
    assert sent_to(Chat, Q + Gemini.say("assistant", "a") + steps)[1] == expected


@pytest.mark.parametrize(("source", "p"), [(s, p) for s in LATE for p in PROVIDERS if s is not p])
def test_a_late_result_comes_where_it_came_and_its_call_is_not_called_interrupted(source, p):
    sent = sent_to(p, late_result(source))
    assert sent[-1]["role"] == "user"
    assert "done" in json.dumps(sent[-1])
    assert "interrupted" not in json.dumps(sent)


def test_a_hosted_tool_becomes_a_note_and_a_cited_answer_is_whole_again():
    history = Q + claude(SEARCH, FOUND, text("It is "), text("wet") | {"citations": []}, text("."))
    note = "[A tool of another provider was used here.]"
    assert sent_to(Chat, history) == Q + Chat.say("assistant", f"{note}\n\nIt is wet.")


def test_a_summary_and_what_code_printed_are_kept_as_text():
    assert "so far" in as_text(Gemini, claude({"type": "compaction", "content": "so far"}) + Q)
    ran = model({"executableCode": {"code": "6*7"}}, {"codeExecutionResult": {"output": "42"}})
    assert sent_to(Chat, Q + ran)[1]["content"] == "```\n6*7\n```\n\n42"


@pytest.mark.parametrize("p", [Chat, Responses, Gemini])
def test_an_instruction_for_one_turn_is_translated_only_in_that_turn(p):
    history = [*Q, {"role": "system", "content": "ONCE", "clear_at": "next_user_message"}]
    assert "ONCE" in as_text(p, history)
    assert "ONCE" not in as_text(p, history + A + Q)


@every_provider
def test_the_system_text_is_in_the_list_only_where_the_api_takes_it(p):
    inline = p in (Chat, Responses)
    history = Anthropic.say("system", "stored") + Q
    assert ("stored" in as_text(p, history)) == inline
    assert ("given" in json.dumps(sent_to(p, history, system="given"))) == inline


@every_pair
def test_context_goes_with_a_translated_question(source, p):
    [question] = sent_to(p, source.say("user", "QUESTION"), context="FACTS")
    assert json.dumps(question).index("FACTS") < json.dumps(question).index("QUESTION")


@every_provider
def test_an_opaque_message_becomes_its_text_or_a_note(p):
    history = [
        Message.of({"type": "human", "content": "hello"}, role="user"),
        Message.of({"says": "PRIVATE"}, role="assistant"),
    ]
    sent = prompt_of(history, format=p.format)
    p.check(sent)
    assert [Message.of(wire).text for wire in sent] == [
        "hello",
        "[Content that this model cannot read was left out.]",
    ]


@pytest.mark.parametrize("format", ["openai", "opaque", "", ["gemini"]])
def test_an_unknown_format_is_refused_with_the_known_ones(format):
    with pytest.raises(ValueError, match="'anthropic', 'gemini', 'openai-chat', 'openai-resp"):
        prompt(Q, format=format)


@pytest.mark.parametrize(
    "wire",
    [
        {"role": "assistant", "content": None, "refusal": "WORDS"},
        {"role": "assistant", "audio": {"id": "1", "data": "AAAA", "transcript": "WORDS"}},
        {"type": "mcp_call", "id": "1", "name": "f", "output": "WORDS"},
        {"type": "shell_call_output", "call_id": "1", "output": [{"stdout": "WORDS"}]},
    ],
)
def test_words_outside_a_messages_content_are_translated(wire):
    assert "WORDS" in as_text(Anthropic, [*Q, wire])
