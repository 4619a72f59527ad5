"""A turn's body. It makes random edits, each on the real turn and then on the model's draft.

The real edit comes first because it raises once the turn is revoked. So the model's draft is
always what the engine had at that moment.
"""

from contextlib import contextmanager
from dataclasses import replace

from actors import ActorsError, CommitUnknown, Message, StoreError
from tests.simulation.model.conversation import Intent, Span
from tests.simulation.model.draft import Draft
from tests.simulation.model.history import ANSWER, QUESTION
from tests.simulation.model.state import Clear
from tests.simulation.workload.call import ModelFailed, pause

EDITS = {"ask": 3, "answer": 3, "stream": 3, "save": 3, "receive": 2, "set_metadata": 1.5}
EDITS |= {"rewind": 1.5, "replace": 0.7, "clear": 0.15, "fail": 0.5}


class Body:
    def __init__(self, world, conversation, key=None, keep_partial=False, instead_of=None):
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
        edits = self._world.traffic.edits(self._chance.randrange(5))
        if self._chance.random() < 0.7:
            edits.insert(self._chance.choice([0, 0, len(edits)]), "ask")
            edits.append(self._chance.choice(["answer", "stream"]))
        failure_rate = self._world.traffic.handler_failure_rate if self.lease.is_handler else 0
        return [*edits, "fail"] if self._chance.random() < failure_rate else edits

    @contextmanager
    def _running(self, turn):
        try:
            self._begin(turn)
            yield
            self._check()
        except (ActorsError, ModelFailed):
            raise
        except Exception as error:  # the engine would only log it
            self._world.crashed(error)
            raise
        self.lease.is_finished, self.finished_at = True, self._world.loop.time_ns()

    def _begin(self, turn):
        messages, require = turn.messages, self._world.require
        self._turn, self.lease = turn, self._conversation.leases[turn._state.lease_id]
        lease, states = self.lease, self._conversation.states[self.lease.since :]
        lease.key, lease.keep_partial = self._key, self._keep_partial
        base = states[0].seen_by(lease.process)
        draft = Draft(base.history)
        require(self._key not in base.keys, "a turn began with a key that had been used")
        is_fresh = any(turn.metadata == state.metadata for state in states)
        require(is_fresh, "a turn began with stale metadata")
        if self._instead_of:
            self._world.note("branch: forked", self._conversation, self._instead_of)
            draft = draft.forked_before(self._instead_of)
        lease.parent = (None, *draft.history.transcript())[-1]
        lease.is_handler = turn._state.is_retried
        if posted := lease.is_handler and messages[len(base.history.window) :]:
            posts = self._posts_that_are(posted, [state.inbox for state in states])
            # After a handler that saved and then failed, they join the question that it left.
            draft = draft.with_posts(posts, has_question=posted[0]._joined)
        lease.draft = draft
        self._check()

    def _check(self):
        turn, draft, require = self._turn, self.lease.draft, self._world.require
        seen = tuple(message.text for message in turn.messages)
        require(seen == draft.texts(), "a turn sees the wrong messages", seen, draft.texts())
        summary = draft.history.summary_on_branch()
        require(turn.summary == summary, "a turn sees the wrong summary", turn.summary, summary)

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
        self.lease.draft = self.lease.draft.added(text, QUESTION)

    def _answer(self):
        text = self._world.text()
        self._turn.add(Message.assistant(text))
        self.lease.draft = self.lease.draft.added(text, ANSWER)

    def _fail(self):
        raise ModelFailed

    def _clear(self):
        self._turn.clear()
        now, arrived = self._world.loop.time_ns(), len(self._conversation.state.posts)
        self.lease.draft = self.lease.draft.cleared(Clear(now, self.lease.process, arrived))

    def _rewind(self):
        turns = self._chance.choice([1, 1, 2])
        self._turn.rewind(turns)
        self.lease.draft = self.lease.draft.rewound(turns)

    def _replace(self):
        """As a framework compacts: it drops the oldest, and may put a note in their place."""
        kept = self._turn.messages[self._chance.randint(1, 3) :]
        if self._chance.random() < 0.5:
            kept = (Message.assistant(self._world.text()), *kept)
        self._turn.replace(kept)
        self.lease.draft = self.lease.draft.replaced(tuple(message.text for message in kept))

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
        inboxes = [
            [p for p in state.inbox if p not in draft.received and p.number > cutoff]
            for state in span.states()
            for cutoff in (draft.clear.cutoffs(self._conversation.state) if draft.clear else [0])
        ]
        if posts := self._posts_that_are(messages, inboxes):
            self._world.note("edit: received a post")
            older = self._conversation.states[self.lease.since].history.nodes
            asked = [t for t in draft.history.questions(draft.history.window) if t not in older]
            has_question = bool(asked)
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
