"""`Budget(keep_tool_results=)`.

This tests the private module `actors._history.shortening`.
"""

import json

import pytest

from actors import Budget, ContextOverflow, Message
from actors._history.prompt import build_prompt
from actors._history.shortening import NOTE
from actors._history.tokens import TokenCounts
from tests.history.providers import PNG, PROVIDERS, Anthropic, Chat
from tests.support import A, U, roomy, words
from tests.support.examples import load

every_form = pytest.mark.parametrize("form", PROVIDERS)


def step(form, *ids, length=100):
    """A call for each id, and results that each begin with their id in capitals."""
    results = json.dumps(form.result(*ids))
    for id in ids:
        results = results.replace("done", id.upper() + " word" * (length - 1), 1)
    return [Message.of(wire) for wire in form.call(*ids) + json.loads(results)]


def prompt(history, limit, keep, **options):
    return build_prompt(history, budget=Budget(limit, words, keep_tool_results=keep), **options)


def sent(wires, names):
    return " ".join(name for name in names.split() if name in json.dumps(wires))


@pytest.mark.thorough
@every_form
def test_a_hundred_steps_with_long_results_fit_at_every_step(form):
    """Its steps are stored in each of the forms by turns, so most of them are translated."""
    history, counts = [U("question")], TokenCounts()
    for n in range(100):
        history += step(PROVIDERS[n % 4], f"c{n}x", length=2000)
        wires = prompt(history, 16_000, 3, format=form.format, counts=counts)
        text = json.dumps(wires)
        assert text.count(" word") + 8 * len(wires) <= 16_000
        assert all(f"C{newest}X" in text for newest in range(max(0, n - 2), n + 1))
        assert text.count(NOTE) + text.count("X word") == n + 1
        if n % 33 == 0:  # checking against the SDKs' types is slow
            form.check(wires)


@pytest.mark.thorough
@every_form
@pytest.mark.parametrize("target", [None, *PROVIDERS])
def test_results_give_way_one_by_one_from_the_oldest_and_only_then_turns(form, target):
    old, new = (Message.of(form.say("user", text)[0]) for text in ("old", "new"))
    history = [old, *step(form, "r1", "r2"), new, *step(form, "r3", "r4")]
    stages, counts = {}, TokenCounts()
    for limit in range(600, 0, -7):
        try:
            wires = prompt(history, limit, 1, format=target and target.format, counts=counts)
        except ContextOverflow:
            break
        stages[sent(wires, "old R1 R2 new R3 R4")] = wires
    assert list(stages) == [
        *("old R1 R2 new R3 R4", "old R2 new R3 R4", "old new R3 R4", "old new R4", "new R4")
    ]
    for wires in stages.values():
        (target or form).check(wires)


def test_without_keep_tool_results_no_result_is_touched_and_with_zero_all_may_be():
    history = [U("q"), *step(Chat, "r1")]
    with pytest.raises(ContextOverflow):
        prompt(history, 60, None)
    with pytest.raises(ContextOverflow):
        prompt(history, 60, 2)
    assert prompt(history, 60, 0)[-1] == {"role": "tool", "tool_call_id": "r1", "content": NOTE}


def test_a_result_that_is_shorter_than_the_note_stays():
    history = [U("q"), *step(Chat, "r1", length=1), *step(Chat, "r2")]
    assert sent(prompt(history, 100, 0), "R1 R2") == "R1"


def test_a_budget_drops_tool_results_before_the_summary_and_older_turns():
    history = [U("old"), U("new"), *step(Chat, "r1"), *step(Chat, "r2")]
    wires = prompt(history, 200, 1, summary=U("gist"))
    assert sent(wires, "gist old R1 R2") == "gist old R2"


LONG = "word " * 200
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
EXIT = {"type": "exit", "exit_code": 1}


def anthropic(content):
    result = {"type": "tool_result", "tool_use_id": "c", "is_error": True, "content": content}
    return {"role": "user", "content": [result, {"type": "text", "text": "and also"}]}


def gemini(text, **more):
    response = {"id": "c", "name": "f", "response": {"error": text}, **more}
    return {"role": "user", "parts": [{"function_response": response}]}


def shell(out, err):
    output = [{"stdout": out, "stderr": err, "outcome": EXIT}]
    return {"type": "shell_call_output", "call_id": "c", "output": output}


def langchain(text):
    return {"type": "tool", "tool_call_id": "c", "content": text}


def pydantic_ai(text):
    return {"kind": "request", "parts": [{"part_kind": "tool-return", "content": text}]}


SHELL_CALL = {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}}
BLOB = {"inline_data": {"mime_type": "image/png", "data": PNG}}
SHAPES = {
    "anthropic": (Anthropic.call("c"), anthropic([IMAGE]), anthropic(NOTE), None),
    "gemini": (PROVIDERS[-1].call("c"), gemini("no", parts=[BLOB]), gemini(NOTE), None),
    "shell": ([SHELL_CALL], shell(LONG, LONG), shell(NOTE, ""), None),
    "langchain": ([], langchain(LONG), langchain(NOTE), "tool"),
    "pydantic_ai": ([], pydantic_ai(LONG), pydantic_ai(NOTE), "tool"),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_note_replaces_text_and_media_and_keeps_the_rest(name):
    call, result, expected, role = SHAPES[name]
    history = [U("q"), *map(Message.of, call), Message.of(result, role=role)]
    assert prompt(history, 100, 0)[-1] == expected
    assert history[-1].to_dict() == result


@pytest.mark.parametrize("value", [-1, 1.5, True, "2"])
def test_a_bad_count_is_refused(value):
    with pytest.raises(ValueError, match="keep_tool_results"):
        Budget(10, words, keep_tool_results=value)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_the_manuals_long_run_fits_and_stores_every_result_whole(anyio_backend):
    async def complete(messages):
        Chat.check(messages)
        return Chat.call(f"c{len(messages)}")[0] if len(messages) < 40 else A("done").to_dict()

    async def run_tool(call):
        return "word " * 2000

    async with roomy() as chats, chats.turn("ann", await chats.create("ann")) as turn:
        turn.add(U("q"))
        await load("docs/guides/context.md", "Keep a long run of tools within the budget").work(
            turn, complete, run_tool, words
        )
    assert [words(m.text) for m in turn.saved if m.role == "tool"] == [2000] * 20
