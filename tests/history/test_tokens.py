import base64

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from pydantic_ai import messages as pai

from actors import Budget, ContextOverflow, Message
from actors._history.prompt import build_prompt
from actors._history.tokens import TokenCounts
from tests.history.providers import PROVIDERS, Anthropic, Chat, Gemini, Responses
from tests.history.test_prompt import prompt, tool_turn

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
    assert prompt(file, 2000, format="gemini") == file
    with pytest.raises(ContextOverflow):
        prompt(file, 2000, format="anthropic")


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
    assert cost(sealed) == 8 + len(BLOB) // 4
