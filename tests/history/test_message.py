import copy
import pickle
from enum import StrEnum

import pydantic
import pytest
from google.genai import types

from actors import InvalidMessage, Message
from tests.history.providers import Anthropic, Chat, Gemini, Responses
from tests.support import A, U, everything_in
from tests.support.inside import reloaded

MIXED = {
    "role": "user",
    "content": [*Anthropic.result("1")[0]["content"], {"type": "text", "text": "!"}],
}
FORMS = [
    ({"role": "user", "content": "hi", "name": "ann", "unknown": [1, None]}, "user", "hi"),
    ({"role": "developer", "content": "rules"}, "system", "rules"),
    ({"role": "assistant", "content": [{"type": "output_text", "text": "hi"}]}, "assistant", "hi"),
    (Chat.call("1")[0], "assistant", ""),
    (Chat.result("1")[0], "tool", "done"),
    (Responses.call("1")[0], "assistant", ""),
    (Responses.result("1")[0], "tool", "done"),
    (Responses.think("private")[0], "assistant", ""),
    ({"type": "a_future_call", "id": "1"}, "assistant", ""),
    (Anthropic.think("private")[0], "assistant", ""),
    (Anthropic.result("1")[0], "tool", "done"),
    (MIXED, "tool", "done!"),
    ({"id": "msg_1"}, "assistant", ""),
    ({"parts": [{"text": "hi"}]}, "user", "hi"),
    (Gemini.say("assistant", "hi")[0], "assistant", "hi"),
    (Gemini.think("private")[0], "assistant", ""),
    (Gemini.result("1")[0], "tool", "done"),
    ({"role": "assistant", "content": None, "refusal": "no"}, "assistant", ""),
    ({"role": "assistant", "audio": {"id": "1", "transcript": "hi"}}, "assistant", ""),
    ({"type": "shell_call_output", "call_id": "1", "output": [{"stdout": "hi"}]}, "tool", ""),
    ({"type": "mcp_call", "id": "1", "name": "f", "output": "done"}, "assistant", "done"),
    ({"role": "model", "parts": [{"audioTranscription": {"text": "hi"}}]}, "assistant", ""),
]


@pytest.mark.parametrize(("wire", "role", "text"), FORMS)
def test_a_message_keeps_its_dict_role_text_and_metadata(wire, role, text):
    message = Message.of(wire, metadata={"n": 1})
    for same in message, reloaded(message), pickle.loads(pickle.dumps(message)):
        assert (same.to_dict(), same.role, same.text, same.metadata) == (wire, role, text, {"n": 1})


def test_nothing_that_a_caller_holds_can_change_a_message():
    wire, metadata = copy.deepcopy(MIXED), {"tags": ["a"]}
    message = Message.of(wire, metadata=metadata)
    wire["content"].clear(), metadata["tags"].clear()
    message.to_dict()["content"].clear(), message.metadata["tags"].clear()
    assert (message.to_dict(), message.metadata) == (MIXED, {"tags": ["a"]})
    with pytest.raises(AttributeError):
        message.role = "system"


def test_equality_is_by_dict_and_metadata():
    assert {U("x"), Message.of({"content": "x", "role": "user"}), U("x", metadata={})} == {U("x")}
    assert len({U("x"), A("x"), U("x", metadata={"a": 1})}) == 3
    assert Message.of({"a": 1, "b": 2}, role="user") == Message.of({"b": 2, "a": 1}, role="user")


def test_a_str_subclass_is_its_text():
    assert type(U(StrEnum("Kind", {"A": "a"}).A).text) is str


def nested(levels):
    value = {}
    for _ in range(levels - 1):
        value = {"in": value}
    return value


def circular():
    value = {"role": "user", "content": "SECRET"}
    value["self"] = value
    return value


def gemini_call(**arguments):
    return types.ModelContent(types.Part.from_function_call(name="f", args=arguments))


def doubling():
    value = ["SECRET"]
    for _ in range(60):
        value = [value, value]
    return {"role": "user", "content": "x", "parts": value}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: U("SECRET\udc00"), "surrogate"),
        (lambda: U("x", metadata={"SECRET\ud800": 1}), "surrogate"),
        (lambda: U("x" * (2**25 + 1)), "32 MiB"),
        (lambda: U("é" * (2**24 + 1)), "32 MiB"),
        (lambda: Message.of(doubling()), "32 MiB"),
        (lambda: Message.of(nested(101), role="user"), "100 levels"),
        (lambda: Message.of(nested(100_000), role="user"), "100 levels"),
        (lambda: Message.of(circular()), "circular"),
        (lambda: U(None), "must be a str"),
        (lambda: U("x", metadata=["SECRET"]), "must be a dict"),
        (lambda: U("x", metadata={"a": float("nan")}), "NaN"),
        (lambda: U("x", metadata={"a": 10**5000}), "integer"),
        (lambda: U("x", metadata={1: "SECRET"}), "keys"),
        (lambda: U("x", metadata={"a": b"SECRET"}), "bytes"),
        (lambda: Message.of("SECRET"), "Message.user"),
        (lambda: Message.of([U("SECRET")]), r"add\(\*messages\)"),
        (lambda: Message.of({"choices": ["SECRET"]}), "whole response"),
        (lambda: Message.of(None), "JSON object"),
        (lambda: Message.of({"text": "SECRET"}), "role="),
        (lambda: Message.of({"role": "SECRET", "content": "x"}), "the role must be"),
        (lambda: Message.of({"role": ["SECRET"], "content": "x"}), "the role must be"),
        (lambda: Message.of({}, role="SECRET"), "role must be"),
        (lambda: Message.of({"role": "user"}), "content"),
        (lambda: Message.of({"role": "user", "content": ["SECRET"]}), "content part"),
        (lambda: Message.of({"role": "tool", "content": "SECRET"}), "tool_call_id"),
        (lambda: Message.of({"role": "assistant", "tool_calls": [{}]}), "'id'"),
        (lambda: Message.of({"type": "function_call", "arguments": "SECRET"}), "call_id"),
        (lambda: Message.of({"role": "user", "content": [{"type": "tool_result"}]}), "tool_use_id"),
        (lambda: Message.of({"role": "user", "content": "x", "data": b"SECRET"}), "bytes"),
        (lambda: Message.of(types.GenerateContentResponse(candidates=[])), r"candidates\[0\]"),
        (lambda: Message.of({"role": "user", "parts": ["SECRET"]}), "Gemini part"),
        (lambda: Message.of({"role": "model", "content": "SECRET"}), "'parts'"),
        (lambda: Message.of({"role": "assistant", "parts": [{"text": "SECRET"}]}), "or model"),
        (lambda: Message.of({"parts": [{"part_kind": "SECRET"}]}), "role="),
        (lambda: Message.of({"parts": [{"functionResponse": {"id": "SECRET"}}]}), "'name'"),
        (lambda: Message.of({"parts": [{"functionCall": {"name": "SECRET"}}]}), "is model"),
        (lambda: Message.of(gemini_call(SECRET=object())), "not JSON"),
    ],
)
def test_bad_input_is_refused_with_its_cause_and_without_its_text(make, cause):
    with pytest.raises(InvalidMessage, match=cause) as caught:
        make()
    assert "SECRET" not in everything_in(caught.value)


def test_geminis_bytes_come_back_to_its_sdk_from_an_object_or_a_dict():
    content = gemini_call(city=None)
    content.parts[0].thought_signature = b"\xfb\xff\x00"
    content.parts.append(types.Part.from_bytes(data=b"\xfe\xff", mime_type="image/png"))
    nested = {"role": "model", "parts": content.parts}
    for given in content, nested, content.model_dump(), content.model_dump(by_alias=True):
        back = types.Content.model_validate(reloaded(Message.of(given)).to_dict())
        assert (back.role, back.parts) == ("model", content.parts)


def test_a_gemini_object_in_metadata_keeps_its_python_names():
    usage = types.GenerateContentResponseUsageMetadata(total_token_count=3)
    assert U("x", metadata={"usage": usage}).metadata["usage"]["total_token_count"] == 3


def test_a_message_exactly_at_the_limits_is_allowed():
    assert Message.of(nested(100), role="user").to_dict() == nested(100)
    assert len(U("x" * 2**25).text) == 2**25


def test_the_applications_own_model_keeps_every_field():
    class Review(pydantic.BaseModel):
        parsed: bool
        stars: int = 5

    assert U("x", metadata={"r": Review(parsed=True)}).metadata["r"] == {"parsed": True, "stars": 5}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ({"a": 1}, {"a": 1.0}),
    ],
)
def test_equal_messages_have_equal_hashes(one, other):
    def result(response, **role):
        part = {"functionResponse": {"name": "f", "response": response}}
        return Message.of({"role": "user", "parts": [part]}, **role)

    assert len({result(one), result(other), result(one, role="tool")}) == 1


def test_opaque_messages_with_one_body_and_two_roles_are_not_equal():
    assert Message.of({"says": "hi"}, role="user") != Message.of({"says": "hi"}, role="assistant")
