"""The support bot of docs/guides/inbox.md."""

import anyio
import pytest

from tests.calls.support import calling
from tests.history.providers import Chat
from tests.inbox.support import DAY, becomes, waiting
from tests.support import A, until
from tests.support.examples import load

pytestmark = pytest.mark.parametrize("place", ["sqlite"], indirect=True)


class Desk:
    """The guide's bot, with a model that repeats the last message, or calls `refund` if asked."""

    def __init__(self, polls):
        self.guide, self.polls = load("docs/guides/inbox.md"), polls
        self.sent, self.tools_run = [], []
        self.meanwhile = []  # what happens during the model's next calls
        self.sends_to_fail = 0

    async def model(self, prompt):
        Chat.check(prompt)
        if self.meanwhile:
            await self.meanwhile.pop(0)()
        if prompt[-1]["content"] == "refund":
            return calling("openai-chat", ("c1", "refund"))[0]
        return {"role": "assistant", "content": f"re:{prompt[-1]['content']}"}

    async def run_tool(self, call):
        self.tools_run.append(call.name)
        return "refunded"

    async def send(self, thread, text, buttons, idempotency_key):
        self.sent.append(text or [call.id for call in buttons])
        if self.sends_to_fail:
            self.sends_to_fail -= 1
            raise ConnectionError

    async def write(self, text):
        event = {"team": "ann", "thread": "T1", "id": text, "text": text}
        await self.guide.on_webhook(self.chats, event)

    async def click(self, approved):
        await self.guide.on_button(self.chats, "ann", self.id, self.run_tool, "c1", approved)

    async def has_sent(self, *expected):
        """Wait for these, and see that nothing follows."""
        await until(lambda: len(self.sent) >= len(expected))
        for _ in range(2):
            await self.polls.settle()
            await self.chats.get("ann", self.id)
        assert self.sent == list(expected)


@pytest.fixture
async def desk(worker, polls):
    desk = Desk(polls)
    bot = desk.guide.SupportBot(desk.model, desk.run_tool, desk.send)
    async with worker(bot.on_post, window=None, lifetime=None) as desk.chats:
        desk.id = await desk.chats.get_or_create("ann", "T1", {"thread": "T1"})
        yield desk


async def test_the_bot_nudges_once_ten_minutes_after_its_last_answer(desk, clock):
    await desk.write("a")
    await desk.has_sent("re:a")
    clock.advance(599)
    await desk.write("b")
    await desk.has_sent("re:a", "re:b")
    clock.advance(599)
    await desk.has_sent("re:a", "re:b")
    for seconds in 1, DAY:
        clock.advance(seconds)
        await desk.has_sent("re:a", "re:b", "Did that help?")


async def test_a_nudge_that_could_not_be_sent_is_stored_once(desk, clock):
    await desk.write("a")
    await desk.has_sent("re:a")
    desk.sends_to_fail = 1
    for count, seconds in (1, 600), (2, 1):
        clock.advance(seconds)
        await desk.has_sent("re:a", *["Did that help?"] * count)
    await becomes(desk.chats, desk.id, "a re:a Did that help?")


async def test_a_correction_during_the_models_call_gets_no_second_answer(desk):
    desk.meanwhile.append(lambda: desk.write("Wednesday"))
    await desk.write("Tuesday")
    await desk.has_sent("re:Wednesday")
    await becomes(desk.chats, desk.id, "Tuesday Wednesday re:Wednesday")


async def test_a_double_click_refunds_once_and_a_held_post_gets_the_same_answer(desk):
    await desk.write("refund")
    await desk.has_sent(["c1"])
    await desk.write("hello?")
    await desk.has_sent(["c1"])
    assert await waiting(desk.chats, desk.id) == "hello?"
    async with anyio.create_task_group() as tasks:
        for _ in range(2):
            tasks.start_soon(desk.click, True)
    await desk.has_sent(["c1"], "re:hello?")
    assert desk.tools_run == ["refund"]


async def test_the_bot_answers_after_an_approval_with_no_new_post(desk):
    await desk.write("refund")
    await desk.has_sent(["c1"])
    await desk.click(True)
    await desk.has_sent(["c1"], "re:refunded")


async def test_the_bot_gives_up_on_an_approval_after_a_day(desk, clock):
    await desk.write("refund")
    await desk.has_sent(["c1"])
    clock.advance(DAY)
    await until(lambda: len(desk.sent) == 2)
    await desk.click(True)
    assert "Nobody decided in time." in desk.sent[1]
    assert desk.tools_run == []


async def test_a_person_takes_over_in_mid_answer_and_hands_back(desk, clock):
    desk.meanwhile.append(anyio.sleep_forever)
    await desk.write("a")
    await until(lambda: not desk.meanwhile)
    await desk.guide.take_over(desk.chats, "ann", desk.id, "Olga")
    await desk.chats.add("ann", desk.id, A("Olga here"))
    await desk.write("b")
    await becomes(desk.chats, desk.id, "a Olga here b")
    clock.advance(DAY)
    await desk.has_sent()
    await desk.guide.hand_back(desk.chats, "ann", desk.id)
    await desk.has_sent("re:b")


async def test_the_customer_gets_an_answer_though_the_approved_tool_was_cut_short(desk):
    async def break_down(call):
        raise ConnectionError

    await desk.write("refund")
    await desk.has_sent(["c1"])
    desk.run_tool = break_down
    with pytest.raises(ConnectionError):
        await desk.click(True)
    await until(lambda: len(desk.sent) == 2)
    assert "may have" in desk.sent[1]
    await desk.has_sent(*desk.sent)


async def test_a_person_who_takes_over_while_a_call_waits_reads_the_held_posts(desk):
    await desk.write("refund")
    await desk.has_sent(["c1"])
    await desk.write("hello?")
    await desk.has_sent(["c1"])
    await desk.guide.take_over(desk.chats, "ann", desk.id, "Olga")
    await desk.has_sent(["c1"])
    assert await waiting(desk.chats, desk.id) == ""
    await desk.guide.hand_back(desk.chats, "ann", desk.id)
    await desk.has_sent(["c1"], "re:hello?")


async def test_an_approval_runs_out_while_a_person_has_taken_over(desk, clock):
    await desk.write("refund")
    await desk.has_sent(["c1"])
    await desk.guide.take_over(desk.chats, "ann", desk.id, "Olga")
    await desk.chats.add("ann", desk.id, A("Olga here"))
    clock.advance(DAY)
    await desk.has_sent(["c1"])
    await desk.click(True)
    assert desk.tools_run == []
