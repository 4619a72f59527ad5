"""What the adapters take for new, kept, dropped and made up, whatever shape a list has."""

import copy
from dataclasses import replace

import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware, SummarizationMiddleware
from langchain_core import messages as lc
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from pydantic_ai import messages as pai
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.models.function import FunctionModel

from actors import InvalidMessage, Message
from actors.integrations import langchain as for_langchain
from actors.integrations import pydantic_ai as for_pydantic_ai
from actors.integrations.openai_agents import TurnSession
from tests.support import A, S, U, roomy, texts
from tests.support.examples import load

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])


class Chat:
    """One conversation that forgets nothing by itself."""

    def __init__(self, chats, id):
        self.chats, self.id = chats, id

    def turn(self, **options):
        return self.chats.turn("ann", self.id, **options)

    async def add(self, *messages):
        return await self.chats.add("ann", self.id, *messages)

    async def window(self):
        return await self.chats.get("ann", self.id)

    async def remembered(self):
        return texts(await self.window())

    async def said(self):
        return texts(e.message for e in (await self.chats.transcript("ann", self.id)).items)

    async def ask(self, section, agent, question):
        example = load("docs/guides/frameworks.md", section)
        return await example.ask(self.chats, "ann", self.id, agent, question)


@pytest.fixture
async def chat():
    async with roomy(window=None, keep_transcript=True) as chats:
        yield Chat(chats, await chats.create("ann"))


class LangChain:
    load, save = map(staticmethod, (for_langchain.load_messages, for_langchain.save_messages))
    question, answer = lc.HumanMessage, lc.AIMessage

    @staticmethod
    def summary(text):
        return lc.HumanMessage(text, additional_kwargs={"lc_source": "summarization"})

    @staticmethod
    def edited(message, text):
        message.content = text
        return message


class PydanticAI:
    load, save = map(staticmethod, (for_pydantic_ai.load_messages, for_pydantic_ai.save_messages))

    @staticmethod
    def question(text):
        return pai.ModelRequest([pai.UserPromptPart(text)])

    @staticmethod
    def answer(text):
        return pai.ModelResponse([pai.TextPart(text)])

    @staticmethod
    def summary(text):
        return pai.ModelRequest([pai.CompactionPart(text)])

    @staticmethod
    def edited(message, text):
        return replace(message, parts=[replace(message.parts[0], content=text)])


both = pytest.mark.parametrize("fw", [LangChain, PydanticAI])
TWO_TURNS = ["q1", "a1", "q2", "a2"]


def exchange(fw, question, answer):
    return [fw.question(question), fw.answer(answer)]


async def two_turns(chat, fw):
    for n in 1, 2:
        async with chat.turn() as turn:
            fw.save(turn, exchange(fw, f"q{n}", f"a{n}"))


@both
@pytest.mark.parametrize("shape", ["new", "whole", "replace", "twice"])
async def test_a_repeated_question_and_answer_are_stored_as_new_messages(chat, fw, shape):
    for _ in range(3):
        async with chat.turn() as turn:
            history, new = fw.load(turn), exchange(fw, "yes", "Done.")
            fw.save(turn, new if shape == "new" else history + new, replace=shape == "replace")
            if shape == "twice":
                fw.save(turn, new)
                fw.save(turn, history + new)
    assert await chat.said() == await chat.remembered() == ["yes", "Done."] * 3


@both
@pytest.mark.parametrize("marked", [True, False])
async def test_a_summary_is_remembered_and_kept_messages_stay_themselves(chat, fw, marked):
    await two_turns(chat, fw)
    last = (await chat.window())[-1]
    await chat.chats.update_metadata("ann", chat.id, {"liked": True}, message_id=last.id)
    before = await chat.window()
    async with chat.turn() as turn:
        summary = fw.summary("so far") if marked else fw.question("so far")
        fw.save(turn, [summary, *fw.load(turn)[2:], *exchange(fw, "q2", "a3")])
    assert await chat.said() == [*TWO_TURNS, "q2", "a3"]
    assert await chat.remembered() == ["so far", "q2", "a2", "q2", "a3"]
    kept = (await chat.window())[1:3]
    assert [(m.id, m.metadata) for m in kept] == [(before[2].id, {}), (last.id, {"liked": True})]


@both
@pytest.mark.parametrize("summary", [[], ["so far"]])
async def test_replace_adds_a_new_exchange_to_the_transcript_though_it_keeps_no_old_message(
    chat, fw, summary
):
    await two_turns(chat, fw)
    async with chat.turn() as turn:
        fw.save(turn, [*map(fw.question, summary), *exchange(fw, "q3", "a2")], replace=True)
    assert await chat.said() == [*TWO_TURNS, "q3", "a2"]
    assert await chat.remembered() == [*summary, "q3", "a2"]


@both
async def test_the_same_exchange_after_a_summary_of_everything_is_new(chat, fw):
    await two_turns(chat, fw)
    async with chat.turn() as turn:
        fw.save(turn, [fw.summary("so far"), *exchange(fw, "q2", "a2")])
    assert await chat.said() == [*TWO_TURNS, "q2", "a2"]


@both
@pytest.mark.parametrize("constant", ["question", "answer"])
async def test_the_same_message_object_may_be_saved_in_every_turn(chat, fw, constant):
    question, answer = exchange(fw, "yes", "Done.")
    for _ in range(3):
        async with chat.turn() as turn:
            fw.load(turn)
            fresh = exchange(fw, "yes", "Done.")
            fw.save(turn, [question, fresh[1]] if constant == "question" else [fresh[0], answer])
    assert await chat.said() == await chat.remembered() == ["yes", "Done."] * 3


@both
async def test_streamed_text_keeps_its_place(chat, fw):
    async def chunks():
        yield "Looking."

    await two_turns(chat, fw)
    async with chat.turn() as turn:
        history = fw.load(turn)
        async for _ in turn.stream(chunks()):
            fw.save(turn, [fw.summary("s"), *history[2:], *exchange(fw, "q3", "a3")])
    assert await chat.said() == [*TWO_TURNS, "Looking.", "q3", "a3"]
    assert await chat.remembered() == ["s", "q2", "a2", "Looking.", "q3", "a3"]


@both
async def test_replace_with_only_a_summary_adds_nothing_to_the_transcript(chat, fw):
    await two_turns(chat, fw)
    async with chat.turn() as turn:
        fw.save(turn, [fw.question("so far")], replace=True)
    assert (await chat.said(), await chat.remembered()) == (TWO_TURNS, ["so far"])


@both
@pytest.mark.parametrize("kept", [slice(2, 4), slice(0, 2)], ids=["end", "start"])
async def test_replace_knows_messages_that_were_built_again(chat, fw, kept):
    await two_turns(chat, fw)
    async with chat.turn() as turn:
        fw.save(turn, [*exchange(fw, *TWO_TURNS[kept]), *exchange(fw, "q3", "a3")], replace=True)
    assert await chat.said() == [*TWO_TURNS, "q3", "a3"]


@both
async def test_copies_of_plain_messages_are_known(chat, fw):
    await chat.add(S("rules"), A("hello"), U("q1"), A("a1"))
    before = await chat.window()
    async with chat.turn() as turn:
        fw.save(turn, [*copy.deepcopy(fw.load(turn)), *exchange(fw, "q1", "a1")])
    assert await chat.said() == ["rules", "hello", "q1", "a1", "q1", "a1"]
    assert [m.id for m in (await chat.window())[:4]] == [m.id for m in before]


@both
async def test_a_trimmed_list_drops_old_turns_but_not_the_system_text(chat, fw):
    await chat.add(S("rules"))
    await two_turns(chat, fw)
    async with chat.turn() as turn:
        fw.save(turn, [*fw.load(turn)[-2:], *exchange(fw, "q3", "a3")])
    assert await chat.remembered() == ["rules", "q2", "a2", "q3", "a3"]
    assert await chat.said() == ["rules", *TWO_TURNS, "q3", "a3"]


@both
async def test_a_slice_that_begins_too_early_neither_repeats_nor_drops(chat, fw):
    await two_turns(chat, fw)
    async with chat.turn() as turn:
        fw.save(turn, [fw.load(turn)[-1], *exchange(fw, "q3", "a3")])
    assert await chat.said() == await chat.remembered() == [*TWO_TURNS, "q3", "a3"]


@both
async def test_new_messages_saved_at_every_step_drop_nothing(chat, fw):
    await two_turns(chat, fw)
    async with chat.turn() as turn:
        new = exchange(fw, "q3", "a")
        fw.save(turn, new[:1])
        await turn.save()
        fw.save(turn, new)
        fw.save(turn, [new[0], fw.edited(new[1], "a3")])  # as a streamed answer grows
    assert await chat.said() == await chat.remembered() == [*TWO_TURNS, "q3", "a3"]


@both
async def test_an_edit_of_an_old_message_is_remembered_with_its_metadata(chat, fw):
    await chat.add(Message.user("my card is 4111", metadata={"by": "ann"}), A("noted"))
    async with chat.turn() as turn:
        first, second = fw.load(turn)
        fw.save(turn, [fw.edited(first, "my card is ***"), second, *exchange(fw, "q", "a")])
    assert await chat.remembered() == ["my card is ***", "noted", "q", "a"]
    assert (await chat.window())[0].metadata == {"by": "ann"}
    assert await chat.said() == ["my card is 4111", "noted", "q", "a"]


@both
async def test_an_answer_that_a_guardrail_swaps_is_said_once(chat, fw):
    async with chat.turn() as turn:
        question, rude = exchange(fw, "q", "rude")
        fw.save(turn, [question, rude])
        fw.save(turn, [question, fw.answer("polite")])
    assert await chat.said() == ["q", "polite"]


@both
@pytest.mark.parametrize("added", ["q3", "a note"])
async def test_what_the_application_adds_after_loading_is_neither_dropped_nor_doubled(
    chat, fw, added
):
    await two_turns(chat, fw)
    async with chat.turn() as turn:
        history = fw.load(turn)
        turn.add(U(added))
        fw.save(turn, [*history, *exchange(fw, "q3", "a3")])
    expected = [*TWO_TURNS, *dict.fromkeys([added, "q3"]), "a3"]
    assert await chat.said() == await chat.remembered() == expected


@both
async def test_a_paused_runs_list_does_not_drop_the_turns_that_came_since(chat, fw):
    paused = exchange(fw, "q1", "a1")
    for messages in paused, exchange(fw, "q2", "a2"):
        async with chat.turn() as turn:
            fw.save(turn, messages)
    async with chat.turn() as turn:
        paused.append(fw.answer("more"))
        fw.save(turn, paused)
        fw.save(turn, [*paused, fw.summary("s"), fw.answer("end")])
    assert await chat.remembered() == [*TWO_TURNS, "more", "s", "end"]
    assert await chat.said() == [*TWO_TURNS, "more", "end"]


@both
async def test_the_interrupted_mark_stays_where_it_was(chat, fw):
    with pytest.raises(OSError):
        async with chat.turn(keep_partial=True) as turn:
            fw.save(turn, exchange(fw, "q1", "half"))
            raise OSError
    async with chat.turn() as turn:
        fw.save(turn, [fw.summary("s"), *fw.load(turn), *exchange(fw, "q2", "a2")], replace=True)
    assert [m.text for m in await chat.window() if m.metadata.get("interrupted")] == ["half"]
    assert await chat.said() == ["q1", "half", "q2", "a2"]


@both
async def test_rewinding_after_a_summary_erases_only_the_last_turn(chat, fw):
    await two_turns(chat, fw)
    async with chat.turn() as turn:
        fw.save(turn, [fw.summary("s"), *fw.load(turn)[2:], *exchange(fw, "q1", "a1")])
    async with chat.turn() as turn:
        turn.rewind()
    assert await chat.said() == TWO_TURNS


@both
async def test_saving_a_summary_and_an_answer_without_its_question_gives_a_warning(chat, fw):
    await two_turns(chat, fw)
    async with chat.turn() as turn:
        with pytest.warns(RuntimeWarning, match="without its question") as caught:
            fw.save(turn, [fw.summary("s"), fw.answer("a3")])
    assert caught[0].filename == __file__
    assert await chat.said() == [*TWO_TURNS, "a3"]


def summarising_graph():
    summariser = SummarizationMiddleware(
        FakeListChatModel(responses=["s"]), trigger=("messages", 6), keep=("messages", 2)
    )
    return create_agent(FakeListChatModel(responses=["a"]), middleware=[summariser])


async def test_one_save_of_a_summarising_graphs_last_state_is_enough(chat):
    graph = summarising_graph()
    for n in range(8):
        async with chat.turn() as turn:
            state = await graph.ainvoke({"messages": [*LangChain.load(turn), f"q{n}"]})
            LangChain.save(turn, state["messages"])
    assert await chat.said() == [text for n in range(8) for text in (f"q{n}", "a")]
    assert len(await chat.remembered()) < 8


async def test_a_slice_that_a_summary_has_emptied_is_refused(chat):
    await chat.add(*[U("q"), A("a")] * 3)
    async with chat.turn() as turn:
        history = LangChain.load(turn)
        state = await summarising_graph().ainvoke({"messages": [*history, "q"]})
        with pytest.raises(InvalidMessage, match="pass the whole list"):
            LangChain.save(turn, state["messages"][len(history) :])


@pytest.mark.parametrize("kept", [0, 1, 2, 3])
async def test_the_result_of_a_graph_that_had_a_slice_is_stored_or_refused(chat, kept):
    await chat.add(*[U("q"), A("a")] * 3)
    graph = create_agent(FakeListChatModel(responses=["A"]))
    async with chat.turn() as turn:
        history = LangChain.load(turn)
        state = await graph.ainvoke({"messages": [*history[len(history) - kept :], "Q"]})
        with pytest.raises(InvalidMessage, match="no new message"):
            LangChain.save(turn, state["messages"][len(history) :])
        LangChain.save(turn, state["messages"])
    assert await chat.said() == [*["q", "a"] * 3, "Q", "A"]


@both
async def test_a_runs_answers_take_the_place_of_the_text_that_was_streamed(chat, fw):
    async def model(text):
        yield text

    await two_turns(chat, fw)
    async with chat.turn() as turn:
        asked = [*fw.load(turn), fw.question("q3")]
        fw.save(turn, asked)
        for piece in "a", "3":
            async for _ in turn.stream(model(piece)):
                pass
        fw.save(turn, [*asked, fw.answer("a3")])
    assert await chat.said() == await chat.remembered() == [*TWO_TURNS, "q3", "a3"]


async def test_a_question_that_middleware_redacts_is_stored_redacted(chat):
    graph = create_agent(FakeListChatModel(responses=["a"]), middleware=[PIIMiddleware("email")])
    await chat.ask("LangChain and LangGraph", graph, "I am ann@example.com")
    assert await chat.said() == ["I am [REDACTED_EMAIL]", "a"]


@pytest.mark.parametrize("answers", [["a", "a", "a"], ["a1", "a2", "a3"]])
@pytest.mark.parametrize("whole", [True, False])
async def test_a_server_may_give_every_reply_one_id(chat, answers, whole):
    for answer in answers:
        async with chat.turn() as turn:
            history = LangChain.load(turn) if whole else []
            LangChain.save(turn, [*history, lc.HumanMessage("q"), lc.AIMessage(answer, id="1")])
    expected = [text for answer in answers for text in ("q", answer)]
    assert await chat.said() == await chat.remembered() == expected


async def test_an_application_may_give_every_question_one_id(chat):
    for n in 1, 2:
        async with chat.turn() as turn:
            LangChain.save(turn, [lc.HumanMessage(f"q{n}", id="1"), lc.AIMessage(f"a{n}")])
    assert await chat.said() == await chat.remembered() == TWO_TURNS


async def test_langchain_messages_without_ids_are_known_as_objects(chat):
    def made(*texts):
        return [lc.HumanMessage(texts[0], id=None), lc.AIMessage(texts[1], id=None)]

    async with chat.turn() as turn:
        first = made("yes", "Done.")
        for messages in first, first, made("yes", "Done."):
            LangChain.save(turn, messages)
    async with chat.turn() as turn:
        LangChain.save(turn, [*made("yes", "Done."), *made("yes", "Done."), *made("q", "a")])
    assert await chat.said() == ["yes", "Done.", "yes", "Done.", "q", "a"]


async def test_a_system_message_put_in_front_at_every_turn_is_kept_once(chat):
    graph = create_agent(FakeListChatModel(responses=["a"]))
    for _ in range(3):
        async with chat.turn() as turn:
            messages = [lc.SystemMessage("rules"), *LangChain.load(turn), "q"]
            LangChain.save(turn, (await graph.ainvoke({"messages": messages}))["messages"])
    assert await chat.said() == await chat.remembered() == ["rules", *["q", "a"] * 3]


def answering_agent(prompts, **options):
    async def respond(messages, info):
        prompts.append([part.content for message in messages for part in message.parts])
        return pai.ModelResponse([pai.TextPart("a")])

    return pydantic_ai.Agent(FunctionModel(respond), **options)


async def test_messages_that_pydantic_ai_merges_stay_apart(chat):
    before = await chat.add(A("hello"), A("anyone?"), U("yes"), U("yes"))
    agent = answering_agent([])
    for _ in range(2):
        await chat.ask("Run the agent yourself", agent, "yes")
    expected = ["hello", "anyone?", "yes", "yes", "yes", "a", "yes", "a"]
    assert await chat.said() == await chat.remembered() == expected
    assert [m.id for m in (await chat.window())[:4]] == [m.id for m in before]


async def test_a_question_saved_before_the_run_is_not_said_again(chat):
    agent = answering_agent([], instructions="Be brief.")
    for _ in range(2):
        async with chat.turn() as turn:
            turn.add(U("yes"))
            history = PydanticAI.load(turn)
            await turn.save()
            PydanticAI.save(turn, (await agent.run(message_history=history)).all_messages())
    assert await chat.said() == ["yes", "a"] * 2
    assert [m for m in await chat.window() if m.role == "user"] == [U("yes")] * 2


async def test_a_system_prompt_is_sent_and_pinned_after_a_stored_greeting(chat):
    await chat.add(A("hello"))
    prompts = []
    for _ in range(2):
        await chat.ask(
            "Run the agent yourself", answering_agent(prompts, system_prompt="rules"), "q"
        )
    assert [sorted(prompt) for prompt in prompts] == [
        ["hello", "q", "rules"],
        ["a", "hello", "q", "q", "rules"],
    ]
    async with chat.turn() as turn:
        assert turn.system == "rules"


async def test_a_dynamic_system_prompt_does_not_pile_up(chat):
    prompts = []
    agent = answering_agent(prompts, system_prompt="rules")
    agent.system_prompt(dynamic=True)(lambda: f"day {len(prompts)}")
    for _ in range(3):
        await chat.ask("Run the agent yourself", agent, "q")
    assert await chat.remembered() == ["rules", "day 2", *["q", "a"] * 3]
    assert await chat.said() == ["rules", "day 0", *["q", "a"] * 3]


async def test_a_history_processor_that_rebuilds_requests_stores_no_message_twice(chat):
    def shout(messages):
        return [
            replace(m, parts=[pai.UserPromptPart(p.content.upper()) for p in m.parts])
            if m.kind == "request"
            else m
            for m in messages
        ]

    agent = answering_agent([], capabilities=[ProcessHistory(shout)])
    for question in "one", "two", "three":
        await chat.ask("Run the agent yourself", agent, question)
    assert await chat.said() == await chat.remembered() == ["ONE", "a", "TWO", "a", "THREE", "a"]


@pytest.mark.parametrize("result", ["all_messages", "new_messages"])
async def test_one_save_after_a_run_that_summarises_is_enough(chat, result):
    def summarise(messages):
        return [PydanticAI.question("so far"), messages[-1]] if len(messages) > 4 else messages

    agent = answering_agent([], system_prompt="rules", capabilities=[ProcessHistory(summarise)])
    for _ in range(6):
        async with chat.turn() as turn:
            run = await agent.run("yes", message_history=PydanticAI.load(turn))
            PydanticAI.save(turn, getattr(run, result)())
    assert await chat.said() == ["rules", *["yes", "a"] * 6]
    assert (await chat.remembered())[0] == "rules"
    assert ("so far" in await chat.remembered()) == (result == "all_messages")


async def test_a_summary_in_one_request_with_the_question_is_parted_from_it(chat):
    await two_turns(chat, PydanticAI)
    parts = [pai.SystemPromptPart("rules"), pai.CompactionPart("s"), pai.UserPromptPart("q3")]
    async with chat.turn() as turn:
        PydanticAI.save(turn, [pai.ModelRequest(parts), PydanticAI.answer("a3")])
    assert await chat.remembered() == ["rules", "s", "q3", "a3"]
    assert await chat.said() == [*TWO_TURNS, "rules", "q3", "a3"]


COMPACTION = {"type": "compaction", "encrypted_content": "x"}


@pytest.mark.parametrize("copied", [True, False])
async def test_a_session_that_is_trimmed_by_hand_says_only_what_is_new(chat, copied):
    before = await chat.add(*map(Message.of, [U("q1"), A("a1"), U("q2"), A("a2")]))
    async with chat.turn() as turn:
        kept = await TurnSession(turn).get_items(2)
        await TurnSession(turn).clear_session()
        kept = copy.deepcopy(kept) if copied else kept
        await TurnSession(turn).add_items([U("so far").to_dict(), *kept, U("q2").to_dict()])
    assert await chat.said() == [*TWO_TURNS, "q2"]
    assert await chat.remembered() == ["so far", "q2", "a2", "q2"]
    assert (await chat.window())[1].id == before[2].id


async def test_a_run_after_a_clear_may_repeat_the_last_question(chat):
    await chat.add(U("yes"))
    async with chat.turn() as turn:
        session = TurnSession(turn)
        await session.clear_session()
        assert await session.get_items() == []
        await session.add_items([U("yes").to_dict()])
    assert await chat.said() == ["yes", "yes"]


async def test_a_compaction_that_is_rolled_back_changes_nothing(chat):
    before = await chat.add(Message.user("q1", metadata={"by": "ann"}), A("a1"))
    async with chat.turn() as turn:
        session = TurnSession(turn)
        items = await session.get_items()
        for attempt in [U("q1").to_dict(), COMPACTION], items:
            await session.clear_session()
            await session.add_items(attempt)
    assert [(m, m.id) for m in await chat.window()] == [(m, m.id) for m in before]
    assert await chat.said() == ["q1", "a1"]


async def test_an_answer_that_compaction_strips_of_its_id_is_sent_without_the_id(chat):
    answer = {"type": "message", "role": "assistant", "content": "a1"}
    await chat.add(U("q1"), answer | {"id": "msg_1"})
    async with chat.turn() as turn:
        session = TurnSession(turn)
        await session.clear_session()
        await session.add_items([COMPACTION, U("q1").to_dict(), answer])
        assert await session.get_items() == [COMPACTION, U("q1").to_dict(), answer]
    assert await chat.said() == ["q1", "a1"]


async def test_a_compaction_in_a_models_output_is_only_remembered(chat):
    async with chat.turn() as turn:
        await TurnSession(turn).add_items([U("q").to_dict(), COMPACTION, A("a").to_dict()])
    assert (await chat.said(), await chat.remembered()) == (["q", "a"], ["q", "", "a"])
