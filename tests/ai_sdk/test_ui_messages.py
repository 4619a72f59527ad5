"""Stored messages of each form, as the page is given them."""

import pytest
from langchain_core import messages as lc
from pydantic_ai import messages as ai

from actors.integrations import ai_sdk, langchain, pydantic_ai
from tests.ai_sdk.pages import shown
from tests.support import A, S, U, roomy

CITY, CITY_TEXT, HEAT, HEAT_TEXT = {"city": "Oslo"}, '{"city": "Oslo"}', {"c": 21}, '{"c": 21}'
CHAT_CALL = {"id": "c", "type": "function", "function": {"name": "w", "arguments": CITY_TEXT}}


def adding(*messages):
    return lambda turn: turn.add(*messages)


def pydantic_run(**visibility):
    run = [
        ai.ModelRequest([ai.UserPromptPart("q")]),
        ai.ModelResponse(
            [
                ai.ThinkingPart("hm"),
                ai.TextPart("Wait."),
                ai.ToolCallPart("w", CITY, "c", **visibility),
            ]
        ),
        ai.ModelRequest([ai.ToolReturnPart("w", HEAT, "c", **visibility)]),
        ai.ModelResponse([ai.TextPart("Warm.")]),
    ]
    return lambda turn: pydantic_ai.save_messages(turn, run)


FORMS = {
    "openai-chat": adding(
        S("Be brief."),
        U("q"),
        {"role": "assistant", "content": "Wait.", "tool_calls": [CHAT_CALL]},
        {"role": "tool", "tool_call_id": "c", "content": HEAT_TEXT},
        A("Warm."),
    ),
    "openai-responses": adding(
        {"role": "user", "content": [{"type": "input_text", "text": "q"}]},
        {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "hm"}]},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": "Wait."}],
        },
        {"type": "function_call", "call_id": "c", "name": "w", "arguments": CITY_TEXT},
        {"type": "function_call_output", "call_id": "c", "output": HEAT_TEXT},
        A("Warm."),
    ),
    "anthropic": adding(
        U("q"),
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "hm", "signature": "s"},
                {"type": "text", "text": "Wait."},
                {"type": "tool_use", "id": "c", "name": "w", "input": CITY},
            ],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c", "content": HEAT_TEXT}],
        },
        {"role": "assistant", "content": [{"type": "text", "text": t} for t in ("War", "m.")]},
    ),
    "gemini": adding(
        {"role": "user", "parts": [{"text": "q"}]},
        {
            "role": "model",
            "parts": [{"text": "Wait."}, {"functionCall": {"name": "w", "args": CITY}}],
        },
        {"role": "user", "parts": [{"functionResponse": {"name": "w", "response": HEAT}}]},
        {"role": "model", "parts": [{"text": "hm", "thought": True}, {"text": "Warm."}]},
    ),
    "pydantic-ai": pydantic_run(),
    "langchain": lambda turn: langchain.save_messages(
        turn,
        [
            lc.HumanMessage("q"),
            lc.AIMessage("Wait.", tool_calls=[{"id": "c", "name": "w", "args": CITY}]),
            lc.ToolMessage(HEAT_TEXT, tool_call_id="c"),
            lc.AIMessage("Warm."),
        ],
    ),
}


async def history_after(edit):
    async with roomy(keep_transcript=True) as chats:
        async with chats.turn("ann", await chats.get_or_create("ann", "chat")) as turn:
            edit(turn)
        return await ai_sdk.history(chats, "ann", "chat")


@pytest.mark.parametrize("form", FORMS)
async def test_a_reply_with_a_tool_step_is_one_message_in_every_form(form):
    asked, answered = await history_after(FORMS[form])
    assert (asked["role"], asked["parts"]) == ("user", [{"type": "text", "text": "q"}])
    assert answered["parts"][2].pop("toolCallId") and answered["parts"][2].pop("providerExecuted")
    assert answered["parts"] == [
        {"type": "step-start"},
        {"type": "text", "text": "Wait.", "state": "done"},
        {"type": "tool-w", "state": "output-available", "input": CITY, "output": HEAT},
        {"type": "step-start"},
        {"type": "text", "text": "Warm.", "state": "done"},
    ]


async def test_failed_and_unanswered_calls_and_images_are_valid_for_the_client(node):
    source = {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    calls = [{"type": "tool_use", "id": id, "name": "w", "input": {}} for id in "abc"]
    results = [
        {"type": "tool_result", "tool_use_id": "c", "content": "[NaN]"},
        {"type": "tool_result", "tool_use_id": "b", "content": "No.", "is_error": True},
    ]
    messages = await history_after(
        adding(
            A("Hello."),
            {"role": "user", "content": [{"type": "image", "source": source}]},
            {"role": "assistant", "content": calls},
            {"role": "user", "content": results},
        )
    )
    node.ask("open", api="", id="chat", messages=messages)  # which validates them
    assert shown(messages) == ["Hello.", "", "[output-error][output-error][output-available]"]
    assert messages[1]["parts"][0]["url"] == "data:image/png;base64,AAAA"
    _, _, failed, answered = messages[2]["parts"]
    assert (failed["errorText"], answered["output"]) == ("No.", "[NaN]")


async def test_what_pydantic_ai_hides_from_a_page_stays_hidden_after_a_reload():
    _, private = await history_after(pydantic_run(ui_visibility="private"))
    _, redacted = await history_after(pydantic_run(ui_visibility="redacted"))
    assert shown([private]) == ["Wait.Warm."]
    assert redacted["parts"][2]["output"] == "[REDACTED]"


async def test_a_history_longer_than_a_page_comes_whole():
    said = [str(number) for number in range(1200)]
    messages = [(A if int(text) % 2 else U)(text) for text in said]
    assert shown(await history_after(adding(*messages))) == said


async def test_a_redacted_pydantic_ai_call_hides_a_return_that_has_no_mark():
    run = [
        ai.ModelResponse([ai.ToolCallPart("w", CITY, "c", ui_visibility="redacted")]),
        ai.ModelRequest([ai.ToolReturnPart("w", "SECRET", "c")]),
    ]
    [answered] = await history_after(lambda turn: pydantic_ai.save_messages(turn, run))
    assert answered["parts"][1]["output"] == "[REDACTED]"


async def test_pydantic_ais_text_content_and_file_part_are_shown():
    picture = ai.BinaryContent(b"\x89PNG", media_type="image/png")
    run = [
        ai.ModelRequest([ai.UserPromptPart([ai.TextContent("Draw.")])]),
        ai.ModelResponse([ai.FilePart(picture)]),
    ]
    asked, answered = await history_after(lambda turn: pydantic_ai.save_messages(turn, run))
    assert asked["parts"] == [{"type": "text", "text": "Draw."}]
    assert answered["parts"][1]["url"] == picture.data_uri


async def test_a_call_in_a_langchain_chunk_is_shown():
    call = {"id": "c", "name": "w", "args": CITY_TEXT, "index": 0}
    run = [lc.AIMessageChunk("", tool_call_chunks=[call]), lc.ToolMessage("21", tool_call_id="c")]
    [answered] = await history_after(lambda turn: langchain.save_messages(turn, run))
    assert (answered["parts"][1]["input"], answered["parts"][1]["output"]) == (CITY, "21")
