"""This tests the private module `actors._history.tokens`."""

import base64
import io
import json

import pypdf
import pytest
from langchain_core.messages import AIMessage, HumanMessage
from pydantic_ai import messages as pai

from actors import Budget, ContextOverflow, Message
from actors._history.prompt import build_prompt
from actors._history.tokens import TokenCounts
from tests.history.prompts import prompt, tool_turn
from tests.history.providers import PROVIDERS, Anthropic, Chat, Gemini, Responses

RAW = bytes(range(256)) * 300
BLOB = base64.b64encode(RAW).decode()
URL = f"data:image/png;base64,{BLOB}"


def cost(message):
    return TokenCounts().cost(message, len)


def langchain(part):
    return Message.of(HumanMessage([part]).model_dump(mode="json"), role="user")


def pydantic_ai(part):
    [wire] = pai.ModelMessagesTypeAdapter.dump_python([pai.ModelRequest([part])], mode="json")
    return Message.of(wire, role="user")


def holding(part):
    return Message.of({"role": "user", "content" if "type" in part else "parts": [part]})


PICTURE = pai.BinaryContent(RAW, media_type="image/png")
VIEWED = {"type": "text_editor_code_execution_view_result", "file_type": "pdf", "content": BLOB}
MEDIA = [
    langchain({"type": "document", "source": {"type": "base64", "data": BLOB}}),
    langchain({"type": "media", "mime_type": "video/mp4", "data": BLOB}),
    langchain({"type": "text-plain", "mime_type": "text/plain", "base64": BLOB}),
    langchain({"type": "input_file", "file_data": BLOB}),
    langchain({"type": "image_generation_call", "result": BLOB}),
    langchain({"type": "non_standard", "value": {"document": {"source": {"bytes": BLOB}}}}),
    pydantic_ai(pai.UserPromptPart([PICTURE])),
    pydantic_ai(pai.ToolReturnPart("f", [PICTURE], "1")),
    pydantic_ai(pai.UserPromptPart([pai.DocumentUrl("https://example.com/a.pdf")])),
    pydantic_ai(pai.UserPromptPart([pai.UploadedFile("file-1", "openai")])),
    holding({"inlineData": {"mimeType": "image/png", "data": BLOB}}),
    holding({"file_data": {"file_uri": "gs://a/b.mp4"}}),
    holding(
        {
            "function_response": {
                "name": "f",
                "parts": [{"inline_data": {"mime_type": "image/png", "data": RAW}}],
            }
        }
    ),
    holding({"type": "input_video_reference", "execution": "server", "file_id": "1"}),
    holding({"type": "text_editor_code_execution_tool_result", "content": VIEWED}),
    Message.of({"type": "video_read_call_output", "output": {"frames": [{"image_url": URL}]}}),
]


@pytest.mark.parametrize("message", MEDIA)
def test_media_takes_its_allowance_in_every_form(message):
    assert 1600 < cost(message) < 1800


@pytest.mark.parametrize(
    "message",
    [
        Message.of({"role": "model", "parts": [{"text": "a", "thoughtSignature": BLOB}]}),
        Message.of(
            AIMessage(
                "a", additional_kwargs={"__gemini_function_call_thought_signatures__": {"1": BLOB}}
            ).model_dump(),
            role="assistant",
        ),
        holding({"type": "output_text", "text": "a", "logprobs": [{"token": BLOB}]}),
    ],
)
def test_what_no_model_reads_is_not_counted(message):
    assert cost(message) < 50


def test_a_gemini_response_is_counted_as_the_json_that_it_is():
    response = {"type": "image", "mime_type": "image/png", "data": BLOB}
    assert cost(holding({"functionResponse": {"name": "f", "response": response}})) > len(BLOB)


def test_a_budget_counts_what_the_translation_sends():
    thought = Gemini.say("user", "q") + Gemini.think("word " * 500) + Gemini.say("assistant", "a")
    assert len(prompt(thought, 18, format="openai-chat")) == 2
    with pytest.raises(ContextOverflow):
        prompt(thought, 500, format="gemini")

    data = base64.b64encode(b"word " * 3000).decode()
    file = [{"role": "user", "parts": [{"inlineData": {"mimeType": "text/plain", "data": data}}]}]
    for format in "gemini", "anthropic":
        assert len(prompt(file, 3010, format=format)) == 1
        with pytest.raises(ContextOverflow):
            prompt(file, 3000, format=format)


def test_no_text_is_tokenised_twice_and_the_cache_holds_none_of_it():
    wires = [w for n, p in enumerate(PROVIDERS) for w in tool_turn(p, f"SECRET{n}", id=f"c{n}")]
    wires += Anthropic.think("hm") + Responses.think("hm") + Chat.call("open")
    history, counts, seen = [Message.of(wire) for wire in wires], TokenCounts(), []

    def count(text):
        seen.append(text)
        return 1

    def ask_each():
        for p in PROVIDERS:
            build_prompt(history, budget=Budget(9999, count), counts=counts, format=p.format)

    ask_each()
    assert seen.count("SECRET0") == 1
    seen.clear()
    ask_each()
    assert seen == []
    assert "SECRET" not in repr(counts._counters)
    counts.keep_only([history[0]._body])
    assert len(counts) == 1


def test_a_late_result_is_counted_with_the_turn_that_holds_its_call():
    first = [*Chat.say("user", "q"), Responses.call("1")[0] | {"async": True}]
    late = Responses.result("1")[0] | {"output": "word " * 500}
    history = [*first, *Chat.say("user", "next"), late]
    assert prompt(history, 600) == history
    assert prompt(history, 400) == Chat.say("user", "next")


def test_older_thinking_costs_nothing_once_it_is_left_out():
    question, answer = Anthropic.say("user", "q"), Anthropic.say("assistant", "a")
    history = question + Anthropic.think("word " * 500) + answer + question
    assert prompt(history, 30) == question + answer + question


def test_sealed_output_is_counted_by_its_length():
    sealed = holding({"type": "encrypted_code_execution_result", "encrypted_stdout": BLOB})
    assert 0 < cost(sealed) - len(BLOB) // 4 < 100


@pytest.mark.parametrize(
    "message",
    [
        holding({"type": "redacted_thinking", "data": BLOB}),
        Message.of({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": BLOB}),
        Message.of({"type": "compaction", "encrypted_content": BLOB}),
        holding({"type": "web_search_tool_result", "content": [{"encrypted_content": BLOB}]}),
        Message.of(
            {
                "role": "assistant",
                "content": "a",
                "reasoning_details": [{"type": "reasoning.encrypted", "data": BLOB}],
            }
        ),
    ],
)
def test_sealed_thinking_and_search_results_are_counted_by_their_length(message):
    assert 0 < cost(message) - len(BLOB) // 4 < 100


LONG = "word " * 2000
PAGE = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": LONG}}


@pytest.mark.parametrize(
    "message",
    [
        holding(PAGE),
        holding(PAGE | {"source": {"type": "text", "data": "a"}, "context": LONG}),
        holding({"type": "web_fetch_tool_result", "content": {"url": "u", "content": PAGE}}),
        holding({"type": "bash_code_execution_tool_result", "content": {"stderr": LONG}}),
        holding({"type": "not_invented_yet", "anything": LONG}),
        Message.of({"type": "file_search_call", "id": "1", "results": [{"text": LONG}]}),
        Message.of({"type": "tool_search_output", "tools": [{"description": LONG}]}),
        Message.of({"type": "mcp_list_tools", "tools": [{"description": LONG}]}),
        Message.of({"type": "mcp_call", "id": "1", "name": "f", "output": LONG}),
        Message.of({"role": "assistant", "thinking_blocks": [{"thinking": LONG}]}),
        langchain({"type": "file", "source_type": "text", "text": LONG}),
    ],
)
def test_text_is_counted_once_even_where_the_parts_do_not_show_it(message):
    assert 0 < cost(message) - len(LONG) < 200


FILES = [{"type": "file", "name": f"a{n}.py"} for n in range(100)]
PEOPLE = [{"status": "active", "role": "admin", "signature": "Ann"}] * 500


@pytest.mark.parametrize("rows", [FILES, PEOPLE], ids=["files", "people"])
@pytest.mark.parametrize("form", ["pydantic-ai", "gemini", "anthropic"])
def test_a_tools_rows_are_counted_as_the_json_that_is_sent(rows, form):
    part = pai.ToolReturnPart("f", rows, "1")
    message = {
        "pydantic-ai": pydantic_ai(part),
        "gemini": holding({"functionResponse": {"name": "f", "response": {"rows": rows}}}),
        "anthropic": holding({"type": "server_tool_use", "id": "1", "input": {"rows": rows}}),
    }[form]
    assert 0 < cost(message) - len(part.model_response_str()) < 50


def test_json_of_your_own_is_counted_with_its_keys_and_is_not_taken_for_files():
    wire = {"rows": [*FILES, {"status": LONG}]}
    assert cost(Message.of(wire, role="tool")) == 8 + len(json.dumps(wire, separators=(",", ":")))


def pdf(pages, password=None):
    writer, file = pypdf.PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(100, 100)
    if password:
        writer.encrypt(password)
    writer.write(file)
    return file.getvalue()


def document(data):
    source = {"type": "base64", "media_type": "application/pdf"}
    return {"type": "document", "source": source | {"data": base64.b64encode(data).decode()}}


@pytest.mark.parametrize("p", PROVIDERS)
def test_a_pdf_is_counted_by_its_pages(p):
    with pytest.raises(ContextOverflow) as caught:
        prompt([{"role": "user", "content": [document(pdf(100))]}], 2000, format=p.format)
    assert caught.value.needed == 8 + 100 * 1600


def test_a_pdf_is_counted_by_its_pages_in_a_frameworks_message_and_in_a_fetched_page():
    data = pdf(7)
    for message in (
        langchain(document(data)),
        pydantic_ai(pai.UserPromptPart([pai.BinaryContent(data, media_type="application/pdf")])),
        holding({"type": "web_fetch_tool_result", "content": {"content": document(data)}}),
    ):
        assert cost(message) // 1600 == 7


def test_a_damaged_pdf_is_counted_and_its_text_is_not_logged(caplog):
    damaged = pdf(3).replace(b"/Type /Catalog", b"/SECRET 1/SECRET 2/Type /Catalog")
    assert cost(holding(document(damaged))) // 1600 == 3
    assert caplog.records == []
    assert len(pypdf.PdfReader(io.BytesIO(damaged)).pages) == 3
    assert "SECRET" in caplog.text  # the application's own use of pypdf is left alone


@pytest.mark.parametrize(
    "data",
    [
        lambda: b"%PDF-1.7" + b"x" * 100_000,
        lambda: pdf(3, password="locked"),
        lambda: pdf(3).replace(b"/Count 3", b"/Count-3"),
        lambda: pdf(3).replace(b"trailer", b"trailer" + b" " * 400_000),
        lambda: pdf(3).replace(b"1 0 obj", b"\n" * 1_100_000 + b"1 0 obj"),
    ],
    ids=["broken", "locked", "false count", "too many reads", "too large to mend"],
)
def test_a_pdf_that_cannot_be_read_cheaply_is_counted_by_its_size(data):
    assert cost(holding(document(data()))) // 1600 == 1 + len(data()) // 20_000
