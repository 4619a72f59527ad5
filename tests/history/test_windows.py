import pytest

from actors import Budget, Message, MessageWindow, TokenWindow, TurnWindow
from tests.support import A, S, U, roomy, texts, words

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])


def labelled(label):
    if label == "tools":
        return Message.of({"role": "system", "content": [{"type": "tool_addition", "text": label}]})
    return {"Q": U, "A": A, "S": S}[label[0]](label)


async def remembered(window, *adds):
    async with roomy(window=window) as chats:
        cid = await chats.create("ann")
        for labels in adds:
            await chats.add("ann", cid, *map(labelled, labels.split()))
        return " ".join(texts(await chats.get("ann", cid)))


@pytest.mark.parametrize(
    ("window", "adds", "expected"),
    [
        (MessageWindow(3), ["Q1 A1", "Q2 A2"], "A1 Q2 A2"),
        (MessageWindow(4), ["Q1 A1", "Q2 A2"], "Q1 A1 Q2 A2"),
        (MessageWindow(2), ["S1 Q1", "A1 Q2"], "S1 Q2"),
        (MessageWindow(9), ["S1 Q1", "S2"], "Q1 S2"),
        (MessageWindow(9), ["S1 Q1", "A1 S1"], "S1 Q1 A1 S1"),
        (MessageWindow(1), ["S1 S2 Q1"], "S1 S2"),
        (MessageWindow(1), ["Q" * 20_000], "Q" * 20_000),
        (TurnWindow(2), ["A0 Q1 A1", "Q2"], "A0 Q1 A1 Q2"),
        (TurnWindow(2), ["A0 Q1 A1 A1", "Q2 A2", "Q3"], "Q2 A2 Q3"),
        (TurnWindow(1), ["S1 Q1 tools A1", "Q2"], "S1 Q2"),
        (TurnWindow(9), ["S1 Q1 tools", "S1 Q2"], "S1 Q1 tools Q2"),
        (TurnWindow(9), ["S1 Q1 tools", "S2 S2 Q2"], "Q1 tools S2 Q2"),
        (TurnWindow(4, keep=0.5), ["Q1 Q2 Q3 Q4", "Q5", "Q6"], "Q4 Q5 Q6"),
        (TurnWindow(2, keep=0.1), ["Q1 Q2 Q3"], "Q3"),
        # Each message costs one word and the allowance of eight.
        (TokenWindow(36, words), ["Q1 A1", "Q2 A2"], "Q1 A1 Q2 A2"),
        (TokenWindow(35, words), ["Q1 A1", "Q2 A2"], "Q2 A2"),
        (TokenWindow(36, words), ["S1 Q1 A1", "Q2 A2"], "S1 Q2 A2"),
        (TokenWindow(1, words), ["Q1 A1", "Q2 A2 A2"], "Q2 A2 A2"),
        (TokenWindow(36, words, keep=0.5), ["Q1 Q2 Q3 Q4", "Q5", "Q6"], "Q4 Q5 Q6"),
    ],
    ids=lambda value: repr(value)[:40],
)
async def test_a_window_remembers_the_newest_messages_that_fit(window, adds, expected):
    assert await remembered(window, *adds) == expected


async def test_each_stored_message_is_tokenised_once():
    class Tokenizer(list):
        def count(self, text):
            self.append(text)
            return 1

    seen = Tokenizer()
    async with roomy(window=TokenWindow(1000, seen.count)) as chats:
        cid = await chats.create("ann")
        for n in range(20):
            async with chats.turn("ann", cid) as turn:
                turn.add(U(f"q{n}"))
                turn.prompt(budget=Budget(500, seen.count))
                turn.add(A(f"a{n}"))
    assert len(seen) == len(set(seen)) == 40


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: MessageWindow(0), "max_messages"),
        (lambda: TurnWindow(True), "max_turns"),
        (lambda: TurnWindow(2, keep=0), "keep"),
        (lambda: TokenWindow(2, words, keep=1.1), "keep"),
        (lambda: TokenWindow(2, None), "count_tokens"),
        (lambda: Budget(5, words, reserve=5), "reserve"),
    ],
)
async def test_a_bad_limit_is_named(make, name):
    with pytest.raises(ValueError, match=name):
        make()
