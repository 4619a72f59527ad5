"""Two supervisors take random steps on one conversation, and must agree with `tree.py` after each.

ACTORS_EXAMPLES=20 runs twenty times as many examples, and new ones each time.
"""

import json
import os
from contextlib import suppress
from copy import deepcopy
from itertools import count

import anyio
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from actors import Message, MessageUnavailable, MessageWindow, TurnWindow
from tests.branches.support import EVERY_PLACE
from tests.branches.tree import Node, Tree
from tests.support import texts
from tests.support.tuning import tune

TIMES = int(os.environ.get("ACTORS_EXAMPLES", "1"))
WINDOWS = [MessageWindow(3), MessageWindow(7), TurnWindow(2), TurnWindow(4, keep=0.5), None]


def step(name, *arguments):
    return st.tuples(st.just(name), *arguments)


def weighted(*choices):
    return st.sampled_from([each for weight, each in choices for _ in range(weight)]).flatmap(
        lambda strategy: strategy
    )


PICK = st.integers(0, 30)  # counts back from the newest message
# A letter for each message: a question, an answer, or one of two system messages.
ROLES = st.sampled_from(["ua", "ua", "ua", "uaua", "a", "u", "Rua", "Sua", "uSa", "R", "RS"])
CHANGES = st.dictionaries(st.sampled_from("xyz"), st.sampled_from([None, 1, True, "v"]), max_size=2)
KEPT = st.lists(st.sampled_from(["id", "id", "equal", "drop", "reword"]), min_size=1, max_size=5)
EDITS = weighted(
    (12, step("add", ROLES)),
    (3, step("save")),
    (3, step("rewind", st.integers(1, 3))),
    (3, step("replace", KEPT, st.sampled_from(["", "", "summary", "reversed", "system first"]))),
    (1, step("set_metadata", CHANGES)),
    (1, step("update_metadata", CHANGES, st.none() | PICK)),
)
ENDING = st.sampled_from(["commit", "commit", "commit", "fail", "keep_partial"])
STEPS = weighted(
    (8, step("append", ROLES)),
    (10, step("turn", PICK, st.lists(EDITS, min_size=1, max_size=4), ENDING)),
    (8, step("turn", st.none(), st.lists(EDITS, max_size=4), ENDING)),
    (1, step("turn", st.none() | PICK, st.tuples(EDITS, step("clear"), EDITS), ENDING)),
    (8, step("switch", PICK)),
    (2, step("update_metadata", CHANGES, st.none() | PICK)),
    (2, step("move")),
)


class Failure(Exception):
    pass


def merged(metadata, changes):
    return {key: value for key, value in (metadata | changes).items() if value is not None}


class Driver:
    """Takes each step on the library and on the model. `tree` is what has been committed."""

    def __init__(self, place, workers, cid, tree):
        self.place, self.workers, self.cid, self.tree = place, workers, cid, tree
        self.metadata, self.ids, self.times = {}, {}, {}
        self.numbers = count()
        self.replaced_at = -1  # a rewind of anything older may leave some of it in the transcript

    def pick(self, back):
        numbers = [n for n in self.tree.stored() if n in self.ids]
        return numbers[-1 - back % len(numbers)] if numbers and back is not None else None

    def new_messages(self, tree, roles):
        for letter in roles:
            number = next(self.numbers)
            role = {"u": "user", "a": "assistant"}.get(letter, "system")
            text = f"<{letter}>" if role == "system" else f"<{number}>"
            tree.add(number, role, text)
            yield Message.of({"role": role, "content": text})

    async def append(self, chats, roles):
        own_from = next(self.numbers)
        await chats.add("ann", self.cid, *self.new_messages(self.tree, roles))
        self.tree.commit(own_from)
        self.tree.evict()

    async def switch(self, chats, back):
        if (number := self.pick(back)) is not None:
            await chats.switch_branch("ann", self.cid, self.ids[number])
            self.tree.switch(number)

    async def update_metadata(self, chats, changes, back, *drafts):
        number = self.pick(back)
        await chats.update_metadata("ann", self.cid, changes, message_id=self.ids.get(number))
        if number is None:
            self.metadata = merged(self.metadata, changes)
        for tree in self.tree, *drafts:
            if tree and number in tree.nodes:
                tree.nodes[number].metadata = merged(tree.nodes[number].metadata, changes)

    async def move(self, chats):
        data = json.loads(json.dumps(await chats.export("ann", self.cid)))
        await chats.delete("ann", self.cid)
        self.cid = await self.workers[0].restore("ann", data)
        assert await self.workers[1].export("ann", self.cid) == data

    async def turn(self, chats, back, edits, ending):
        number = self.pick(back)
        options = {"instead_of": self.ids.get(number), "keep_partial": ending == "keep_partial"}
        with suppress(Failure):
            async with chats.turn("ann", self.cid, **options) as turn:
                body = Body(self, turn, number)
                for name, *arguments in edits:
                    body.check()
                    await getattr(body, name)(*arguments)
                body.check()
                if ending != "commit":
                    raise Failure
        if ending == "keep_partial":
            body.interrupt()
        if ending != "fail":
            body.commit()
        self.tree.evict()

    def compare(self, messages, numbers):
        nodes = [self.tree.nodes[number] for number in numbers]
        found = [(message.text, message.metadata) for message in messages]
        assert found == [(node.text, node.metadata) for node in nodes]
        for number, message in zip(numbers, messages, strict=True):
            assert self.ids.setdefault(number, message.id) == message.id
            assert self.times.setdefault(number, message.created_at) == message.created_at

    async def transcript(self, chats, limit=100, newest_first=False):
        entries, cursor = [], None
        for _ in range(1000):
            page = await chats.transcript(
                "ann", self.cid, limit=limit, cursor=cursor, newest_first=newest_first
            )
            entries += page.items
            if (cursor := page.next_cursor) is None:
                return entries[::-1] if newest_first else entries
            assert len(page.items) == limit
        pytest.fail("the pages never end")

    async def check(self, chats, limit):
        tree = self.tree
        self.compare(await chats.peek("ann", self.cid), tree.window)
        entries = await self.transcript(chats, limit)
        self.compare([entry.message for entry in entries], tree.transcript())
        assert await self.transcript(chats, limit, newest_first=True) == entries
        for number, entry in zip(tree.transcript(), entries, strict=True):
            assert entry.alternatives == tuple(self.ids[n] for n in tree.alternatives(number))
        assert None not in self.ids.values()
        assert len(set(self.ids.values())) == len(self.ids)
        found = (await chats.info("ann", self.cid)).metadata
        assert json.dumps(found, sort_keys=True) == json.dumps(self.metadata, sort_keys=True)

        bodies = await self.place.bodies()
        assert len(bodies) == len(tree.stored()) + len(tree.set_aside)
        if not self.place.sealed:
            assert all(tree.nodes[number].text in "".join(bodies) for number in tree.stored())
        for number in sorted(self.ids.keys() - tree.stored())[-1:]:
            with pytest.raises(MessageUnavailable):
                await chats.switch_branch("ann", self.cid, self.ids[number])


class Body:
    """The edits of one turn, on the library's draft and on the model's."""

    def __init__(self, driver, turn, instead_of):
        self.driver, self.turn = driver, turn
        self.draft, self.own_from = deepcopy(driver.tree), next(driver.numbers)
        self.before_rewind = None  # what an interrupted turn keeps, until a reply begins
        self.saved = []  # the number and the text of each message that it has stored
        self.snapshot, self.edited = dict(driver.metadata), None  # the conversation's metadata
        if instead_of is not None:
            self.draft.fork(instead_of)
            if not self.draft.has_transcript:
                self.before_rewind = deepcopy(driver.tree), self.own_from

    def check(self):
        assert texts(self.turn.messages) == [self.draft.nodes[n].text for n in self.draft.window]

    async def add(self, roles):
        self.turn.add(*self.driver.new_messages(self.draft, roles))
        if "a" in roles:
            self.before_rewind = None

    async def save(self):
        await self.turn.save()
        self.commit()
        still_forked = self.draft.only_forked and self.before_rewind
        self.before_rewind = (deepcopy(self.driver.tree), self.own_from) if still_forked else None

    async def clear(self):
        self.turn.clear()
        self.draft.clear()
        self.before_rewind = None

    async def set_metadata(self, changes):
        self.turn.metadata = merged(self.turn.metadata, changes)
        self.edited = self.turn.metadata

    async def update_metadata(self, changes, back):
        node = self.driver.tree.nodes.get(self.driver.pick(back))
        if node and node.role == "system":
            return  # the turn compares these by its snapshot, which the model does not keep
        earlier = self.before_rewind and self.before_rewind[0]
        await self.driver.update_metadata(
            self.driver.workers[0], changes, back, self.draft, earlier
        )

    async def rewind(self, turns):
        draft = self.draft
        gone = draft.last_turns(turns, draft.window)
        assert texts(self.turn.rewind(turns)) == [draft.nodes[n].text for n in gone]
        if not gone:
            return
        self.before_rewind = self.before_rewind or (deepcopy(draft), self.own_from)
        draft.window, draft.only_forked = [n for n in draft.window if n not in gone], False
        erased = sorted(draft.said(gone)) if draft.has_transcript else []
        in_doubt = [number for number in erased if number < self.driver.replaced_at]
        if in_doubt:  # the library may choose, so see what it chose
            await self.turn.save()
            left = texts(e.message for e in await self.driver.transcript(self.driver.workers[1]))
            erased = [n for n in erased if n not in in_doubt or draft.nodes[n].text not in left]
        if erased:
            path = draft.transcript()
            if len(draft.of_role("user", path)) >= turns:
                assert erased[0] in draft.last_turns(turns, path)
            draft.erase_from(erased[0])
        if in_doubt:
            self.commit()
            self.before_rewind = None

    async def replace(self, fates, twist):
        draft = self.draft
        if any(not draft.nodes[n].saved for n in draft.of_role("system", draft.nodes)):
            await self.save()  # equal system messages can be told apart only by their ids
        pairs = []
        for index, pair in enumerate(zip(draft.window, self.turn.messages, strict=True)):
            (number, message), fate = pair, fates[index % len(fates)]
            if fate == "reword":
                pairs.append((None, message))
            elif fate == "equal" and message.role != "system":
                pairs.append((number, Message.of(message.to_dict(), metadata=message.metadata)))
            elif fate != "drop":
                pairs.append((number, message))
        if twist == "summary":
            pairs.insert(0, (None, Message.user("")))
        elif twist == "reversed":
            pairs.reverse()
        elif twist == "system first":
            pairs.sort(key=lambda pair: pair[1].role != "system")

        draft.window, draft.set_aside, messages = [], set(), []
        for number, message in pairs:
            if number is None:
                number, draft.only_forked = next(self.driver.numbers), False
                message = Message.of({"role": message.role, "content": f"<{number}>"})
                draft.nodes[number] = Node(message.role, message.text, None, said=False)
            draft.window.append(number)
            messages.append(message)
        self.turn.replace(messages)
        self.own_from = self.driver.replaced_at = next(self.driver.numbers)

    def interrupt(self):
        draft, self.own_from = self.before_rewind or (self.draft, self.own_from)
        unsaved = [n for n, node in draft.nodes.items() if not node.saved]
        if draft.said(unsaved):
            for number in [n for n in draft.window if n in unsaved][-1:]:
                draft.nodes[number].metadata["interrupted"] = True
        elif saved := self.turn.saved:
            [*_, number] = [
                n for n, text in self.saved if text == saved[-1].text and n in draft.nodes
            ] or [None]
            for tree in draft, self.driver.tree:
                if number in tree.nodes:
                    tree.nodes[number].metadata["interrupted"] = True
        self.draft = draft

    def commit(self):
        if not self.draft.only_forked:
            nodes = self.draft.nodes.items()
            self.saved += [(n, node.text) for n, node in nodes if node.said and not node.saved]
            self.draft.commit(self.own_from)
            self.driver.tree = deepcopy(self.draft)
        if self.edited is not None:
            edited, before = self.edited, self.snapshot
            changed = [k for k in edited | before if repr(edited.get(k)) != repr(before.get(k))]
            self.driver.metadata = merged(self.driver.metadata, {k: edited.get(k) for k in changed})
            self.snapshot = dict(edited)


async def take_steps(place, rule, has_transcript, steps):
    options = {"window": rule, "keep_transcript": has_transcript}
    async with place.worker(**options) as one, place.worker(**options) as two:
        await one.delete_all("ann")
        workers = one, two
        driver = Driver(place, workers, await one.create("ann"), Tree(rule, has_transcript))
        for actor, watcher, limit, (name, *arguments) in steps:
            await getattr(driver, name)(workers[actor], *arguments)
            await driver.check(workers[watcher], limit)


@pytest.mark.thorough
@EVERY_PLACE
@pytest.mark.parametrize("has_transcript", [True, False])
async def test_random_steps_agree_with_a_plain_tree(place, has_transcript, monkeypatch):
    # So that short conversations take several pages.
    tune(monkeypatch, first_log_page=2, log_page=3)
    worker = st.integers(0, 1)
    examples = (2 if place.location else 50) * (2 if has_transcript else 1) * TIMES

    @settings(
        max_examples=examples,
        derandomize=TIMES == 1,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(
        st.sampled_from(WINDOWS),
        st.lists(st.tuples(worker, worker, st.integers(1, 5), STEPS), min_size=15, max_size=30),
    )
    def agree(rule, steps):
        anyio.from_thread.run(take_steps, place, rule, has_transcript, steps)

    await anyio.to_thread.run_sync(agree)  # the number of examples depends on a fixture
