"""What a body does with tool calls, and what it must then be shown of them."""

from dataclasses import replace

from actors import CallUnavailable
from tests.calls.support import FORMS, calling, streaming
from tests.simulation.machine.names import name_of_call
from tests.simulation.model.calls import Wait, result_name


class Tools:
    def __init__(self, world, turn, lease, approved):
        self._world, self._chance, self._turn, self._lease = world, world.chance, turn, lease
        self._approved = set(approved)
        self._added = set()
        self._fresh_ids = {}  # by the names of the calls whose provider gave a new id
        self._ids = {}  # that this turn has been shown, by the calls' names

    def check_approvals(self):
        """At most once. This rests on no state of the model's, so no slip there can excuse it."""
        handed_out, require = self._lease.conversation.handed_out, self._world.require
        for name in [name_of_call(call) for call in self._turn.open_calls if call.approved]:
            require(name in self._approved, "a call was approved by nobody", name)
            require(name not in handed_out, "a call was handed out as approved twice", name)
            handed_out.add(name)
            self._world.note("tool: handed out as approved")
            self._world.traffic.tempt_fate(self._lease.process)

    def check(self):
        history, require = self._lease.draft.history, self._world.require
        open_calls, awaiting = self._turn.open_calls, self._turn.awaiting
        seen = [(name_of_call(call), call.approved) for call in open_calls]
        names = [name for name in self.in_hand() if name not in history.waits]
        expected = [(name, name in self._approved) for name in names]
        require(seen == expected, "a turn has the wrong calls open", seen, expected)
        seen, expected = shown(awaiting), history.shown_waits()
        require(seen == expected, "a turn sees the wrong calls waiting", seen, expected)
        for call in open_calls + awaiting:
            name = name_of_call(call)
            require(self._ids.setdefault(name, call.id) == call.id, "a call's id changed")
            require(self._fresh_ids.get(name, call.id) == call.id, "a new id was replaced")
        require(len(set(self._ids.values())) == len(self._ids), "two calls go by one id", self._ids)

    def in_hand(self):
        """The calls that this turn has added or approved, and that have no result."""
        own = self._added | self._approved
        return [name for name in self._lease.draft.history.unanswered() if name in own]

    def has_approved(self):
        return not self._approved.isdisjoint(self.in_hand())

    async def call(self):
        chance, lease = self._chance, self._lease
        form = chance.choice([*FORMS, "relayed"])
        names = [self._world.text() for _ in range(chance.choice([1, 1, 2, 3]))]
        calls = [(self._some_id(form, n), chance.choice("fg"), {"text": n}) for n in names]
        if form == "relayed":
            await self._turn.relay(streaming(calls=calls))
            lease.events += ["model.start", *["tool.call"] * len(calls), "model.end"]
        else:
            self._turn.add(*calling(form, *calls))
        self._world.note(f"tool: called in {form}", calls)
        for together in [[name] for name in names] if form == "openai-responses" else [names]:
            lease.draft = lease.draft.with_calls(together)
        self._added.update(names)

    def _some_id(self, form, name):
        luck = self._chance.random()
        if luck < 0.3 and form in ("gemini", "relayed"):
            return None
        if luck < 0.7:
            return self._chance.choice(["call_0", "call_1"])
        self._fresh_ids[name] = "id_" + name.strip().partition("#")[2]
        return self._fresh_ids[name]

    def attend(self):
        """Answer some of the open calls, defer others, and now and then leave one."""
        calls = list(self._turn.open_calls)
        self._chance.shuffle(calls)
        for call in calls:
            luck = self._chance.random()
            if luck < (0.2 if call.approved else 0.6) and not self._world.is_settling:
                self._defer(call)
            elif luck < 0.9:
                self._answer(call, error=self._chance.random() < 0.3)

    def answer_one_that_waits(self):
        for call in self._turn.awaiting[:1]:
            error = self._chance.random() < 0.5
            is_allowed = error or call.waiting_for == "output"
            try:
                self._answer(call, error)
            except CallUnavailable:
                self._world.require(not is_allowed, "a call that waits was refused its result")
            else:
                self._world.require(is_allowed, "a call succeeded without its approval")

    def _defer(self, call):
        # To ask for a second approval would be to ask for a second run.
        kinds = ["output"] if call.approved else ["approval", "approval", "output"]
        name, lease, wait = (
            name_of_call(call),
            self._lease,
            Wait(call.id, self._chance.choice(kinds)),
        )
        self._turn.defer(call, wait.waiting_for)
        self._world.note(f"tool: deferred for {wait.waiting_for}", name, call.id)
        draft = lease.draft.flushed()
        lease.draft = replace(draft, history=draft.history.deferred(name, wait))
        lease.events.append("tool.waiting")
        self._approved.discard(name)
        self._world.traffic.look_soon(lease.conversation)

    def _answer(self, call, error):
        text, lease = self._world.text(), self._lease
        self._turn.add_result(call, self._chance.choice([text, {"said": text}]), error=error)
        self._world.note("tool: answered", name_of_call(call), text)
        result = result_name("failed" if error else "succeeded", text)
        lease.draft = lease.draft.with_result(name_of_call(call), result)
        lease.events.append("tool.result")


def shown(calls):
    return [(name_of_call(call), Wait(call.id, call.waiting_for)) for call in calls]
