"""A turn's body. It makes random edits, each on the real turn and then on the model's draft.

The real edit comes first because it raises once the turn is revoked. So the model's draft is
always what the engine had at that moment.
"""

from contextlib import contextmanager
from dataclasses import replace

from actors import ActorsError, CommitUnknown, InvalidMessage, Message, StoreError, ToolResult
from tests.simulation.machine.names import name_of_message
from tests.simulation.machine.troubles import befall
from tests.simulation.model.conversation import Intent, Span
from tests.simulation.model.draft import Draft
from tests.simulation.model.history import ANSWER, JOINED, QUESTION, RESULT
from tests.simulation.model.state import Clear
from tests.simulation.workload.call import ModelFailed, pause
from tests.simulation.workload.prompts import check_prompt
from tests.simulation.workload.timers import some_timer
from tests.simulation.workload.tools import Tools

EDITS = {"ask": 3, "answer": 3, "stream": 3, "save": 3, "receive": 2, "set_metadata": 1.5}
EDITS |= {"rewind": 1.5, "replace": 0.7, "clear": 0.15, "fail": 0.5, "wake": 1.5}
TOOL_EDITS = {"call": 2, "attend": 2, "answer_one_that_waits": 0.7}


class Body:
    def __init__(
        self, world, conversation, key=None, keep_partial=False, instead_of=None, click=None
    ):
        self._click = click
        self.lease = self.finished_at = None
        self._world, self._chance, self._conversation = world, world.chance, conversation
        self._key, self._keep_partial, self._instead_of = key, keep_partial, instead_of

    async def run(self, turn):
        with self._running(turn):
            for edit in self._script():
                await self._make(edit)

    async def reply(self, turn):
        """The same for `start`, where the body is itself the stream."""
        with self._running(turn):
            for edit in self._script():
                if edit != "stream":
                    await self._make(edit)
                    continue
                # Some last long enough for a follower elsewhere to get them piece by piece.
                async for event in self._events(self._chance.choice([1, 2, 4, 15, 30])):
                    self.lease.events.append(event)
                    yield event

    def _script(self):
        chance, traffic = self._chance, self._world.traffic
        # Most edits end a wait, so a call would seldom live to be decided.
        is_gentle = (self._click or self.lease.draft.history.awaiting()) and chance.random() < 0.6
        uses_tools = not is_gentle and chance.random() < traffic.tool_rate
        edits = traffic.edits(chance.randrange(2 if is_gentle or uses_tools else 5))
        if not is_gentle and chance.random() < 0.7:
            edits.insert(chance.choice([0, 0, len(edits)]), "ask")
            edits.append("call" if uses_tools else chance.choice(["answer", "stream"]))
        if uses_tools:
            edits += ["attend", *traffic.edits(chance.choice([0, 0, 1]))]
        if self._click:
            edits.insert(chance.choice([0, 0, len(edits)]), "attend")
        failure_rate = self._world.traffic.handler_failure_rate if self.lease.is_handler else 0
        if chance.random() >= failure_rate:
            return edits
        return [*edits, "die" if traffic.handlers_kill else "fail"]

    @contextmanager
    def _running(self, turn):
        try:
            self._begin(turn)
            yield
            self._check()
        except (ActorsError, ModelFailed):
            if self.lease.draft.timers and not self.lease.keep_partial:
                self._world.note("timer: rolled back")
            raise
        except Exception as error:  # the engine would only log it
            self._world.crashed(error)
            raise
        self.lease.is_finished, self.finished_at = True, self._world.loop.time_ns()

    def _begin(self, turn):
        messages, require = turn.messages, self._world.require
        self._turn, self.lease = turn, self._conversation.leases[turn._state.lease_id]
        lease, states = self.lease, self._conversation.states[self.lease.since :]
        choices = self._click.choices if self._click else ()
        approved = [choice.call for choice in choices if choice.kind == "approve"]
        self._tools = Tools(self._world, turn, lease, approved)
        self._tools.check_approvals()
        require(
            lease.click == (self._click or None), "a body began before its decisions were stored"
        )
        lease.key, lease.keep_partial = self._key, self._keep_partial
        base = states[0].seen_by(lease.process)
        draft = Draft(base.history)
        require(self._key not in base.keys, "a turn began with a key that had been used")
        is_fresh = any(turn.metadata == state.metadata for state in states)
        require(is_fresh, "a turn began with stale metadata")
        require(turn.owner == base.owner, "a turn began for someone who is not the owner")
        if self._instead_of:
            self._world.note("branch: forked", self._conversation, self._instead_of)
            draft = draft.forked_before(self._instead_of)
        ahead = [text for text in draft.history.transcript() if text not in draft.unsaved]
        lease.parent = (None, *ahead)[-1]
        lease.is_handler = turn._state.is_retried
        if posted := lease.is_handler and messages[len(base.history.window) :]:
            require(not base.history.awaiting(), "a handler was given posts while a call waits")
            posts = self._posts_that_are(posted, [state.inbox for state in states])
            # After a handler that saved and then failed, they join the question that it left.
            draft = draft.with_posts(posts, has_question=posted[0]._joined)
        self._check_the_timers(states)
        if lease.is_handler:
            self._conversation.runs.begin(lease)
        if base.secrets:
            check_prompt(self._world, turn, base)
        if lease.is_handler and base.history.awaiting() and not turn.woken:
            self._check_a_post_is_new()
        if lease.click:
            for choice in lease.click.in_order(base.history):
                self._world.note(f"decision: {choice.kind}", choice)
        lease.draft = lease.decided or draft
        self._check()

    def _check(self):
        turn, draft, require = self._turn, self.lease.draft, self._world.require
        seen = self._names()
        require(seen == draft.texts(), "a turn sees the wrong messages", seen, draft.texts())
        summary = draft.history.summary_on_branch()
        require(turn.summary == summary, "a turn sees the wrong summary", turn.summary, summary)
        if self._world.traffic.tool_rate:
            self._tools.check()

    def _check_the_timers(self, states):
        """A timer that a handler has dealt with is in no later state, so none is handled twice."""
        woken = self.lease.woken = self._turn.woken
        fired = {timer.key for state in states for timer in state.timers.woken}
        is_right = set(woken) <= fired if self.lease.is_handler else not woken
        self._world.require(is_right, "a turn was woken by a timer that has not fired", woken)

    def _check_a_post_is_new(self):
        """While a call waits, a handler that has returned is not run again for the same posts."""
        self._world.note("handler: while a call waits")
        conversation, lease = self._conversation, self.lease
        lease.posts_held = len(conversation.states[lease.since].posts)
        for earlier in conversation.leases.values():
            if earlier.posts_held == len(conversation.state.posts) and earlier.ending == "turn":
                since = conversation.states[earlier.since : lease.since + 1]
                has_waited = all(state.history.awaiting() for state in since)
                self._world.require(not has_waited, "a handler ran again for posts that are held")

    def _names(self):
        messages, ids = self._turn.by_position(), self._conversation.ids
        return tuple(name_of_message(message, ids, place) for place, message in messages.items())

    def _posts_that_are(self, messages, inboxes):
        seen = [message.text for message in messages]
        for posts in inboxes:
            if seen == [text for post in posts for text in post.texts]:
                return posts
        self._world.require(False, "a turn received the wrong posts", seen, *inboxes)
        return ()

    async def _make(self, edit):
        await pause(self._chance)
        self._check()
        self._world.note(f"edit: {edit}", self._conversation, self.lease.process)
        if waiting := getattr(self, f"_{edit}")():
            await waiting

    # The edits.

    def _ask(self):
        text = self._world.text()
        self._turn.add(Message.user(text))
        kind = JOINED if self._tools.has_approved() else QUESTION  # which would abandon the call
        self.lease.draft = self.lease.draft.added(text, kind)

    def _answer(self):
        text = self._world.text()
        self._turn.add(Message.assistant(text))
        self.lease.draft = self.lease.draft.added(text, ANSWER)

    async def _call(self):
        if not self.lease.draft.history.questions(self.lease.draft.history.window):
            self._ask()  # the manual does not say how far back a turn with no question reaches
        await self._tools.call()

    def _attend(self):
        self._tools.attend()

    def _answer_one_that_waits(self):
        self._tools.answer_one_that_waits()

    def _fail(self):
        raise ModelFailed

    async def _die(self):
        """The memory store would die with it. And the last checks need workers that answer."""
        if self._world.scenario.store != "memory" and not self._world.is_settling:
            befall(self._world, self.lease.process, "kill")
            await pause(self._chance)
        raise ModelFailed

    def _wake(self):
        if self._world.is_taking_calls:  # or handlers could go on waking each other
            key, after, timer = some_timer(self._world, self.lease.process)
            self._turn.wake(after, key=key)
            draft = self.lease.draft
            self.lease.draft = replace(draft, timers=(*draft.timers, (key, timer)))

    def _clear(self):
        self._turn.clear()
        now, state = self._world.loop.time_ns(), self._conversation.state
        self.lease.draft = self.lease.draft.cleared(Clear(now, self.lease.process, state))

    def _rewind(self):
        turns = self._chance.choice([1, 1, 2])
        self._turn.rewind(turns)
        self.lease.draft = self.lease.draft.rewound(turns)

    def _replace(self):
        """As a framework compacts: it drops the oldest, and may put a note in their place."""
        dropped = self._chance.randint(1, 3)
        kept, names = self._turn.messages[dropped:], self._names()[dropped:]
        if self._chance.random() < 0.5:
            note = self._world.text()
            kept, names = (Message.assistant(note), *kept), (note, *names)
        try:
            self._turn.replace(kept)
        except InvalidMessage:  # a result would have answered another call with the same id
            self._world.require(any(map(_is_result, kept)), "a replace was refused for no reason")
            self.lease.draft = self.lease.draft.flushed()
            return
        # A result may go with its call, so that it does not answer another that has the same id.
        results = {name for name, message in zip(names, kept, strict=True) if _is_result(message)}
        gone = results - set(self._names())
        self.lease.draft = self.lease.draft.replaced(tuple(n for n in names if n not in gone))

    def _set_metadata(self):
        draft, key = self.lease.draft, self._chance.choice("xyz")
        # Removing a key that the turn's snapshot lacks is no change, and spares a newer value.
        removes = key in self._turn.metadata and key not in draft.changes
        value = None if removes and self._chance.random() < 0.3 else self._world.text()
        if value is None:
            del self._turn.metadata[key]
        else:
            self._turn.metadata[key] = value
        self.lease.draft = replace(draft, changes=draft.changes | {key: value})

    async def _save(self):
        lease = self.lease
        lease.draft, lease.is_saving = lease.draft.flushed(), True
        if not lease.has_saved:
            self._conversation.intents.append(Intent("metadata", lease.process, lease.marked))
        try:
            await self._turn.save()
        except CommitUnknown:
            raise
        except StoreError:  # the draft is as it was, and the turn goes on
            self._world.note("save: StoreError")
            self._world.require(lease.is_saving, "a save failed, but was stored")
            lease.is_saving = False
        else:
            self._world.require(not lease.is_saving, "a save was acknowledged, but not stored")

    async def _receive(self):
        if self.lease.draft.clear:  # a post that the clear erases would end the text unseen
            self._turn.add()
            self.lease.draft = self.lease.draft.flushed()
        span = Span(self._conversation, self._world.loop.time_ns())
        messages, draft = await self._turn.receive(), self.lease.draft
        if self._tools.in_hand():
            self._world.require(not messages, "a post came between a call and its result")
            return
        inboxes = [
            [p for p in state.inbox if p not in draft.received and p.number > cutoff]
            for state in span.states()
            for cutoff in (draft.clear.cutoffs(self._conversation.state) if draft.clear else [0])
        ]
        if posts := self._posts_that_are(messages, inboxes):
            self._world.note("edit: received a post")
            older = self._conversation.states[self.lease.since].history.nodes
            asked = [t for t in draft.history.questions(draft.history.window) if t not in older]
            history = draft.history
            kinds = [history.nodes[text].kind for text in history.window if text not in older]
            is_at_work = RESULT in kinds and history.questions(
                history.window
            )  # on a stored question
            has_question = bool(asked or is_at_work)
            if self.lease.is_handler and not asked:  # as at its beginning
                has_question = self._turn.messages[-len(messages)]._joined
            self.lease.draft = draft.with_posts(posts, has_question)

    async def _stream(self):
        self._turn.add()
        async for _ in self._turn.stream(self._events(self._chance.choice([1, 2, 3, 4, 10]))):
            pass
        self.lease.draft = self.lease.draft.flushed()

    async def _events(self, count):
        for _ in range(count):
            await pause(self._chance)
            self._check()
            if self._chance.random() < 0.1 / count:
                raise ModelFailed
            text, draft = self._world.text(), self.lease.draft
            if self._chance.random() < 0.2:
                yield {"progress": text}
            else:
                self.lease.draft = replace(draft, streamed=draft.streamed + text)
                yield text


def _is_result(message):
    return any(isinstance(part, ToolResult) for part in message.parts)
