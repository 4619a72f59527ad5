"""A tool loop's prompts are built in pieces. They must be what building each one whole gives.

This tests the private module `actors._history.steps`.
"""

import random
import time

import pytest

from actors import Budget, ContextOverflow, Message
from actors._history.prompt import PromptCache, build_prompt
from actors._history.request import Renderer
from tests.history.providers import PROVIDERS, Anthropic, Chat, Gemini, Responses
from tests.history.test_prompt_properties import SERVER_CALL, with_status
from tests.support import U, roomy

MARK = {"cache_control": {"type": "ephemeral"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
CALLED_BY_CODE = {"type": "code_execution_20250825", "tool_id": "s"}
[USE] = Anthropic.call("1")[0]["content"]
ODDITIES = [
    [{"role": "assistant", "content": None}],
    [{"role": "assistant", "content": "trailing space "}],
    [{"role": "model"}],
    Chat.call("1", arguments='{"port": "Bre'),
    [Responses.call("1")[0] | {"async": True}],
    [{"type": "compaction_trigger"}],
    [{"type": "item_reference", "id": "fco_1"}],
    with_status("running"),
    [*Anthropic.call("1"), *with_status("running")],
    [{"role": "assistant", "content": [SERVER_CALL]}],
    [{"role": "assistant", "content": [FOUND]}],
    [{"role": "assistant", "content": [SERVER_CALL, FOUND]}],
    [{"role": "assistant", "content": [SERVER_CALL, USE]}, *Anthropic.result("1")],
    [{"role": "assistant", "content": [USE | {"caller": CALLED_BY_CODE}]}, *Anthropic.result("1")],
    [{"role": "assistant", "content": [{"type": "text", "text": "marked", **MARK}]}],
    [{"role": "system", "content": "w", "clear_at": "next_user_message"}],
    [{"role": "system", "content": "pinned"}],
]


def count(text):
    return len(text.split())


def lengthened(value):
    """Results that are worth a note."""
    if isinstance(value, dict):
        return {key: lengthened(item) for key, item in value.items()}
    if isinstance(value, list):
        return [lengthened(item) for item in value]
    return "w " * 40 if value == "done" else value


def more_messages(pick, forms, number):
    p = pick.choice(forms)
    pool = pick.choice([["1", "2", "a.b:0"], [f"{letter}{number}" for letter in "abc"]])
    ids = pick.sample(pool, pick.randint(1, 2))
    step = pick.choice([[], p.think("hm"), p.say("assistant", "so")]) + p.call(*ids)
    step += p.result(*pick.sample(ids, len(ids)))
    others = [p.call(*ids), p.result(*ids), p.say("user", "and"), p.show(), p.think("hm")]
    others += [pick.choice(ODDITIES), pick.choice(ODDITIES)]
    others += [p.call(*ids) + pick.choice(PROVIDERS).result(*ids)]
    wires = step if pick.random() < 0.75 else pick.choice(others)
    messages = [Message.of(lengthened(wire)) for wire in wires]
    for message in messages:
        message._joined = pick.random() < 0.7
    if messages[-1].role == "tool" and pick.random() < 0.05:
        messages[-1] = Message.of(messages[-1], metadata={"result": {"skip": 1}})
    return messages


def prompt_or_error(history, **options):
    try:
        return build_prompt(history, **options)
    except ContextOverflow as error:
        return error.needed


@pytest.mark.parametrize(
    "seeds", [range(10), pytest.param(range(10, 1200), marks=pytest.mark.thorough)], ids=str
)
def test_a_prompt_that_is_built_in_pieces_equals_one_that_is_built_whole(seeds):
    for seed in seeds:
        pick, cache = random.Random(seed), PromptCache()
        forms = pick.sample(PROVIDERS, pick.choice([1, 1, 2, 4]))
        limit, keep = pick.choice([None, 250, 600]), pick.choice([None, 0, 2])
        options = {
            "format": pick.choice([None, *(p.format for p in PROVIDERS)]),
            "budget": limit and Budget(limit, count, keep_tool_results=keep),
            "context": pick.choice([None, "retrieved"]),
            "summary": pick.choice([None, U("summary")]),
            "keep_thinking": pick.random() < 0.3,
        }
        history = [U("first"), *more_messages(pick, forms, "x"), U("second")]
        for number in range(14):
            history += more_messages(pick, forms, number)
            if pick.random() < 0.05:
                del history[pick.randrange(len(history))]
            sent = prompt_or_error(history, cache=cache, **options)
            assert sent == prompt_or_error(history, **options), f"seed {seed}, step {number}"
            for wire in sent if isinstance(sent, list) else ():
                wire.clear()  # they are the caller's to change


@pytest.mark.thorough
@pytest.mark.parametrize("p", [Chat, Responses, Anthropic, Gemini])
@pytest.mark.parametrize("budget", [None, Budget(2500, count, keep_tool_results=2)])
async def test_a_late_step_renders_no_more_messages_than_an_early_one(p, budget, monkeypatch):
    def counting(self, message, *rest):
        rendered[-1] += 1
        return copy(self, message, *rest)

    copy, rendered = Renderer._copy, []
    monkeypatch.setattr(Renderer, "_copy", counting)
    async with roomy() as chats, chats.turn("ann", await chats.create("ann")) as turn:
        turn.add(U("go"))
        for number in range(60):
            turn.add(*lengthened(p.call(f"c{number}") + p.result(f"c{number}")))
            await turn.save()
            rendered.append(0)
            p.check(turn.prompt(format=p.format, budget=budget))
    assert max(rendered[-10:]) <= 12


def test_a_clip_that_expires_during_the_run_becomes_its_transcript(monkeypatch):
    audio = {"id": "clip", "expires_at": time.time() + 3600, "transcript": "spoken"}
    history, cache = [U("q"), Message.of({"role": "assistant", "audio": audio})], PromptCache()
    for id in "abc":
        history += map(Message.of, Chat.call(id) + Chat.result(id))
        assert build_prompt(history, cache=cache)[1]["audio"] == {"id": "clip"}
    monkeypatch.setattr(time, "time", lambda: audio["expires_at"])
    assert build_prompt(history, cache=cache)[1]["content"] == "spoken"
