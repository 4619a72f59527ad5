"""`instead_of`, `switch_branch`, alternatives, and the pages of a transcript."""

from contextlib import suppress

import anyio
import pytest

from actors import (
    AlreadyCommitted,
    InvalidArgument,
    MessageUnavailable,
    MessageWindow,
    TokenWindow,
    TurnWindow,
)
from tests.branches.support import chat, edit, ids_of, instead, remembered, said, shown
from tests.support import PATIENCE, A, Call, S, U, stalled, texts, until, words
from tests.support.inside import engines_store


async def test_an_answer_is_regenerated_and_the_old_one_can_be_gone_back_to(place):
    async with place.worker() as one, place.worker() as two:
        cid, ids = await chat(one, 2)
        async with two.turn("ann", cid, instead_of=ids["a1"]) as turn:
            assert texts(turn.messages) == ["q1"]
            turn.add(A("b1"))
        ids |= ids_of(turn.saved) | await instead(one, cid, ids["a1"], A("c1"))
        question, answer = (await two.transcript("ann", cid)).items
        assert question.alternatives == (ids["q1"],)
        assert answer.alternatives == (ids["a1"], ids["b1"], ids["c1"])
        await two.switch_branch("ann", cid, ids["a1"])
        assert await remembered(one, cid) == await said(one, cid) == "q1 a1 q2 a2"


async def test_a_switch_goes_down_to_the_newest_leaf_that_is_left(place):
    async with place.worker() as chats:
        cid, ids = await chat(chats, 1)
        await instead(chats, cid, ids["a1"], A("b1"))
        await chats.switch_branch("ann", cid, ids["a1"])
        await chats.add("ann", cid, U("newest, but erased"))
        await edit(chats, cid, "rewind")
        await chats.switch_branch("ann", cid, ids["q1"])
        assert await said(chats, cid) == "q1 b1"


async def test_a_switch_waits_for_the_running_turn(place):
    async with anyio.create_task_group() as tasks, place.worker() as chats:
        cid, ids = await chat(chats, 1)
        await instead(chats, cid, ids["a1"], A("b1"))
        running = await stalled(tasks, chats, cid)
        switch = Call(tasks, chats.switch_branch, "ann", cid, ids["a1"])
        await until(lambda: chats.stats().waiting == 1)
        running.resume()
        assert await switch.outcome() is None
        assert await said(chats, cid) == "q1 a1"
        await chats.switch_branch("ann", cid, ids["q1"])
        assert await said(chats, cid) == "q1 b1 stalled late"


@pytest.mark.parametrize("keep_transcript", [True, False])
async def test_a_turn_that_stores_no_message_changes_nothing(place, keep_transcript):
    async with place.worker(keep_transcript=keep_transcript) as chats:
        cid, ids = await chat(chats, 2)
        async with chats.turn("ann", cid, instead_of=ids["q2"]) as turn:
            turn.replace(turn.messages)
            await turn.save()
            assert texts(turn.messages) == ["q1", "a1"]
        with suppress(KeyError):
            async with chats.turn("ann", cid, instead_of=ids["q2"]) as turn:
                turn.add(U("lost"))
                raise KeyError
        assert await remembered(chats, cid) == await said(chats, cid) == "q1 a1 q2 a2"


async def test_an_id_that_names_no_message_here_is_refused_before_anything_is_stopped(place):
    async with anyio.create_task_group() as tasks, place.worker() as one, place.worker() as two:
        (cid, ids), (_, foreign) = await chat(one, 2), await chat(one, 1)
        await edit(one, cid, "rewind")
        bad = [ids["q2"], foreign["q1"], ids["q1"] + "0" * 30, "", "\0", "\ud800", "x" * 999, 0]
        for id in bad:
            with pytest.raises(MessageUnavailable) as caught:
                await one.switch_branch("ann", cid, id)
            with pytest.raises(MessageUnavailable):
                await one.update_metadata("ann", cid, {"rating": 1}, message_id=id)
        assert caught.value.http_status == 404
        running = await stalled(tasks, one, cid)
        for chats in one, two:
            with pytest.raises(MessageUnavailable):
                await chats.run("ann", cid, None, instead_of=ids["q2"], if_busy="stop")
        running.resume()
        assert await running.outcome() is None


async def test_a_retried_edit_makes_no_second_branch(place):
    async def ask(turn):
        turn.add(U("edited"))

    async with place.worker() as chats:
        cid, ids = await chat(chats, 1)
        await chats.run("ann", cid, ask, instead_of=ids["q1"], key="k")
        with pytest.raises(AlreadyCommitted):
            await chats.run("ann", cid, ask, instead_of=ids["q1"], key="k")
        assert len((await chats.transcript("ann", cid)).items[0].alternatives) == 2


async def test_what_replace_took_out_does_not_come_back(place):
    async with place.worker() as chats:
        cid, ids = await chat(chats, 3)
        await edit(chats, cid, "replace", [U("summary"), *(await chats.get("ann", cid))[4:]])
        await instead(chats, cid, ids["a3"], A("b3"))
        assert await remembered(chats, cid) == "summary q3 b3"
        assert await said(chats, cid) == "q1 a1 q2 a2 q3 b3"
        await chats.switch_branch("ann", cid, ids["a3"])  # not remembered, so this one refills
        await edit(chats, cid, "replace", [U("again"), *(await chats.get("ann", cid))[4:]])
        await chats.switch_branch("ann", cid, ids["q3"])
        assert await remembered(chats, cid) == "again q3 b3"


async def test_rewind_erases_on_a_new_branch_whatever_replace_did_on_the_old(place):
    async with place.worker() as chats:
        cid, ids = await chat(chats, 1)
        ids |= await instead(chats, cid, ids["a1"], A("b1"), U("r2"))
        for through, question in ("a1", "q2"), ("b1", "r3"):
            await chats.switch_branch("ann", cid, ids[through])
            await chats.add("ann", cid, U(question))
        await chats.switch_branch("ann", cid, ids["a1"])
        await edit(chats, cid, "replace", (await chats.get("ann", cid))[:2])
        await chats.switch_branch("ann", cid, ids["q1"])
        await edit(chats, cid, "rewind", 2)
        assert await said(chats, cid) == "q1 b1"


async def test_an_edit_that_forgets_a_question_never_lets_rewind_erase_past_it(place):
    async with place.worker() as chats:
        cid, _ = await chat(chats, 2)
        await chats.add("ann", cid, S("rules"))
        q1, a1, q2, a2, rules = await chats.get("ann", cid)
        await edit(chats, cid, "replace", [q1, a1, rules, q2, a2])
        await instead(chats, cid, rules.id, U("q3"))
        await edit(chats, cid, "rewind", 2)
        assert await said(chats, cid) == "q1 a1 q2 a2"


@pytest.mark.parametrize("window", [MessageWindow(4), TurnWindow(2), TokenWindow(16, words)])
async def test_an_old_edit_refills_the_window_with_the_system_messages_of_its_time(place, window):
    async with place.worker(window=window) as chats:
        cid, ids = await chats.create("ann"), {}
        for n in range(1, 9):
            rules = {1: [S("old")], 6: [S("new")]}.get(n, [])
            ids |= ids_of(await chats.add("ann", cid, *rules, U(f"q{n}"), A(f"a{n}")))
        before = await remembered(chats, cid)
        async with chats.turn("ann", cid, instead_of=ids["a4"]) as turn:
            first, *rest = texts(turn.messages)
            assert first == "old"
            assert rest in (["q4"], ["q3", "a3", "q4"])
            turn.add(A("b4"))
        await chats.switch_branch("ann", cid, ids["a4"])
        assert await remembered(chats, cid) == before


async def test_an_edit_ahead_of_a_new_system_message_gets_the_old_one_back(place):
    async with place.worker() as chats:
        cid = await chats.create("ann")
        ids = ids_of(await chats.add("ann", cid, S("old"), U("q1"), A("a1")))
        await chats.add("ann", cid, S("new"), U("q2"), A("a2"))
        await instead(chats, cid, ids["a1"], A("b1"))
        assert await remembered(chats, cid) == "old q1 b1"


async def test_without_a_transcript_an_edit_erases_but_only_once_a_reply_has_begun(place):
    async def interrupted(*messages):
        with suppress(KeyError):
            async with chats.turn("ann", cid, instead_of=ids["q3"], keep_partial=True) as turn:
                turn.add(*messages)
                raise KeyError

    async with place.worker(keep_transcript=False, window=TurnWindow(2)) as chats:
        cid, ids = await chat(chats, 3)
        with pytest.raises(MessageUnavailable):
            await instead(chats, cid, ids["a1"])
        await interrupted(U("edited"))
        assert await said(chats, cid) == "q2 a2 q3 a3"
        await interrupted(U("edited"), A("begun"))
        assert await said(chats, cid) == "q2 a2 edited begun"
        assert len(await place.bodies()) == 4


async def test_rewind_erases_descendants_and_never_siblings(place):
    async with place.worker() as chats:
        cid, ids = await chat(chats, 2)
        ids |= await instead(chats, cid, ids["q2"], U("r2"), A("b2"), U("r3"))
        await instead(chats, cid, ids["b2"], A("c2"))
        await edit(chats, cid, "rewind")
        assert await said(chats, cid) == "q1 a1"
        assert len(await place.bodies()) == 4
        await chats.switch_branch("ann", cid, ids["q1"])
        assert await said(chats, cid) == "q1 a1 q2 a2"


async def test_rewind_spares_an_earlier_turn_whose_question_equals_one_given_to_replace(place):
    async with place.worker() as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, U("yes"), A("a1"), U("q2"), A("a2"))
        await edit(chats, cid, "replace", [U("summary"), U("yes")])
        await edit(chats, cid, "rewind")
        assert await said(chats, cid) == "yes a1 q2 a2"


async def test_a_cursor_stays_on_its_own_branch(place):
    async with place.worker() as one, place.worker() as two:
        cid, ids = await chat(one, 3)
        forwards = await one.transcript("ann", cid, limit=1)
        backwards = await one.transcript("ann", cid, limit=1, newest_first=True)
        await instead(two, cid, ids["q2"], U("r2"), A("b2"))
        for chats in one, two:
            rest = await chats.transcript("ann", cid, cursor=forwards.next_cursor)
            assert (shown(rest), rest.next_cursor) == ("a1 q2 a2 q3 a3", None)
            cursor = backwards.next_cursor
            rest = await chats.transcript("ann", cid, cursor=cursor, newest_first=True)
            assert (shown(rest), rest.next_cursor) == ("q3 a2 q2 a1 q1", None)


async def test_a_cursor_goes_on_past_a_rewind_and_into_later_turns(place):
    async with place.worker() as chats:
        cid, ids = await chat(chats, 2)
        ids |= await instead(chats, cid, ids["a1"], A("b1"), U("r2"), A("b2"), U("r3"))
        await instead(chats, cid, ids["r3"], U("s3"))
        forwards = await chats.transcript("ann", cid, limit=2)
        backwards = await chats.transcript("ann", cid, limit=1, newest_first=True)
        await edit(chats, cid, "rewind")
        await chats.add("ann", cid, U("t3"))
        await chats.switch_branch("ann", cid, ids["a1"])
        assert shown(await chats.transcript("ann", cid, cursor=forwards.next_cursor)) == "r2 b2 t3"
        rest = await chats.transcript("ann", cid, cursor=backwards.next_cursor, newest_first=True)
        assert shown(rest) == "b2 r2 b1 q1"


async def test_a_bad_cursor_is_a_400_and_so_is_one_for_the_other_direction(chats):
    cid, _ = await chat(chats, 2)
    for newest_first in True, False:
        other = await chats.transcript("ann", cid, limit=1, newest_first=not newest_first)
        for cursor in other.next_cursor, "x", "9" * 30, "1.2.3", "\u0661":
            with pytest.raises(InvalidArgument) as caught:
                await chats.transcript("ann", cid, cursor=cursor, newest_first=newest_first)
    assert caught.value.http_status == 400
    assert isinstance(caught.value, ValueError)


async def test_a_caller_who_leaves_while_its_branch_is_read_holds_nothing(place, monkeypatch):
    async def held_up(*arguments):
        reading.set()
        await resume.wait()
        return await read_log(*arguments)

    reading, resume = anyio.Event(), anyio.Event()
    async with place.worker(window=MessageWindow(2)) as chats, anyio.create_task_group() as tasks:
        cid, ids = await chat(chats, 2)
        store = engines_store(chats)
        read_log = store.read_log
        monkeypatch.setattr(store, "read_log", held_up)
        call = Call(tasks, instead, chats, cid, ids["a1"], A("never"))
        await until(reading.is_set)
        call.scope.cancel()
        await call.outcome()
        resume.set()
        with anyio.fail_after(PATIENCE):
            await chats.add("ann", cid, U("q3"))
        assert await said(chats, cid) == "q1 a1 q2 a2 q3"


async def test_work_near_the_end_of_a_long_conversation_reads_few_rows(place, monkeypatch):
    def counting(method, rows_in):
        async def counted(*arguments, **options):
            answer = await method(*arguments, **options)
            rows.extend(rows_in(answer))
            return answer

        return counted

    rows = []
    messages = [{"id": n, "message": (A if n % 2 else U)(f"m{n}")} for n in range(2000)]
    async with place.worker(window=MessageWindow(10)) as chats:
        cid = await chats.restore("ann", {"messages": [{"message": S("rules")}, *messages]})
        store = engines_store(chats)
        monkeypatch.setattr(store, "read_log", counting(store.read_log, lambda a: a.messages))
        exchange = counting(
            store.exchange, lambda a: a.state.window.entries if a and a.state else ()
        )
        monkeypatch.setattr(store, "exchange", exchange)
        for work, most in [
            (lambda: instead(chats, cid, "1999", A("remembered")), 10),
            (lambda: chats.switch_branch("ann", cid, "1999"), 70),
            (lambda: instead(chats, cid, "1950", U("evicted")), 70),
            (lambda: chats.transcript("ann", cid, limit=20), 25),
            (lambda: chats.transcript("ann", cid, limit=20, newest_first=True), 25),
        ]:
            await chats.transcript("ann", cid, limit=1)  # so that it knows the branches
            rows.clear()
            await work()
            assert 0 < len(rows) <= most
        rows.clear()
        await chats.update_metadata("ann", cid, {"title": "t"})
        assert rows == []
