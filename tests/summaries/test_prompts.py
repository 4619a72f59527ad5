"""Where a prompt puts the summary, and when a budget leaves it out."""

import json
from types import SimpleNamespace

import pytest

from actors import Budget, ContextOverflow
from tests.history.providers import PROVIDERS, Chat
from tests.summaries.support import settled, talk
from tests.support import A, S, U, roomy, words
from tests.support.examples import load

WORDS = ["rules", "GIST", "q1", "a1", "q2", "a2", "passage", "q3"]
every_format = pytest.mark.parametrize("format", [None, *(p.format for p in PROVIDERS)])


@pytest.fixture
async def turn():
    messages = [{"message": m} for m in (S("rules"), U("q1"), A("a1"), U("q2"), A("a2"))]
    data = {"messages": messages, "summary": {"text": "GIST" + " more" * 30}, "evicted": True}
    async with roomy() as chats, chats.turn("ann", await chats.restore("ann", data)) as turn:
        turn.add(U("q3"))
        yield turn


def sent(prompt):
    text = json.dumps(prompt)
    return sorted((word for word in WORDS if word in text), key=text.index)


@every_format
@pytest.mark.parametrize("system", [None, "rules"])
async def test_the_summary_is_a_users_message_between_system_text_and_dialogue(
    turn, format, system
):
    prompt = turn.prompt(format=format, system=system, context="passage")
    is_apart = format in ("anthropic", "gemini")
    assert sent(prompt) == WORDS[is_apart:]
    assert [(w["role"], sent(w)) for w in prompt if "GIST" in sent(w)] == [("user", ["GIST"])]
    next((p for p in PROVIDERS if p.format == format), Chat).check(prompt)


@pytest.mark.thorough
@every_format
@pytest.mark.parametrize("options", [{}, {"system": "rules", "context": "passage"}])
async def test_a_budget_counts_the_summary_and_leaves_it_out_after_every_older_turn(
    turn, format, options
):
    stages = {}
    for limit in range(150, 0, -1):
        try:
            prompt = turn.prompt(format=format, budget=Budget(limit, words), **options)
        except ContextOverflow:
            break
        stages[" ".join(w for w in sent(prompt) if w not in ("rules", "passage"))] = limit
    assert list(stages) == ["GIST q1 a1 q2 a2 q3", "GIST q2 a2 q3", "GIST q3", "q3"]
    assert stages["GIST q3"] - stages["q3"] == 8 + 7 + 31  # a message, its preface and its text


async def test_a_summary_that_is_all_that_remains_is_sent_if_it_fits(turn):
    turn.rewind(3)
    assert sent(turn.prompt()) == ["rules", "GIST"]
    assert sent(turn.prompt(budget=Budget(20, words))) == ["rules"]


async def test_the_manuals_summarizer_is_given_the_last_summary_and_what_is_evicted():
    async def create(model, messages):
        requests.append(messages)
        message = SimpleNamespace(content=f"notes {len(requests)}")
        return SimpleNamespace(choices=[SimpleNamespace(message=message)])

    requests, completions = [], SimpleNamespace(create=create)
    client = SimpleNamespace(chat=SimpleNamespace(completions=completions))
    async with load("docs/guides/context.md", "Summarise what the window evicts").open_chats(
        client, "m"
    ) as chats:
        cid = await chats.create("ann")
        for n in range(1, 33):
            await talk(chats, cid, n)
            await settled(chats)
        async with chats.turn("ann", cid) as turn:
            assert (turn.summary, turn.messages[0].text) == ("notes 2", "q23")
    Chat.check(requests[1])
    given = json.loads(requests[1][1]["content"])
    assert given["notes"] == "notes 1"
    assert (given["messages"][0], given["messages"][-1]) == (["user", "q12"], ["assistant", "a22"])
