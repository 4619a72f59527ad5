"""One caller's call, and the checks that hold for any kind."""

import asyncio
from contextlib import contextmanager

from actors import (
    DEFAULT,
    ActorsError,
    CommitUnknown,
    ConversationBusy,
    ConversationUnavailable,
    EncryptionKeyMissing,
    Overloaded,
    StoreError,
    SupervisorClosed,
)
from actors._engine.names import key_digest
from tests.simulation.machine.names import texts_in
from tests.simulation.model.conversation import Intent, Span

_NEVER_REFUSED = "stop", "follow", "ping"
_SLOWEST_WHEN_WELL = 0.2  # seconds
_LEAST_RESENDING = 1_400_000_000  # nanoseconds


class ModelFailed(Exception):
    """What an application's own code raises."""


class Call:
    def __init__(self, world, process, owner, conversation):
        self.world, self.process, self.chats = world, process, process.chats
        self.chance, self.require = world.chance, world.require
        self.owner, self.conversation = owner, conversation
        self.names = conversation and (owner, conversation.id)
        self.span = conversation and Span(conversation, world.loop.time_ns())

    async def make(self, operation):
        """An operation returns a word for its outcome, or None for plain success."""
        self.world.note("call", operation.__name__, self.process, self.owner, self.conversation)
        outcome = "cancelled"
        try:
            outcome = await operation(self) or "ok"
            self._check_success(outcome)
            self.world.note(f"worked: {operation.__name__}")
        except (ActorsError, ModelFailed) as error:
            outcome = name_of(error)
            self._check_failure(operation, error)
        except Exception as error:
            self.world.crashed(error)
        finally:
            self.world.note(f"{operation.__name__}: {outcome}", self.process, self.conversation)

    def _check_success(self, outcome):
        if self.conversation:
            # A worker knows its own running turn, and hears that it has lost it a little later.
            is_local = outcome in ("stopped here", "followed here")
            could_be_behind = is_local and self.world.has_had_trouble and self._was_ever_owner()
            is_owner = self.owner in self.span.owners()
            self.require(is_owner or could_be_behind, "a stranger's call worked")
            self.require(
                is_local or self.span.may_have_been_there(self.world.lag),
                "a dead conversation worked",
            )

    def _was_ever_owner(self):
        return any(state.owner == self.owner for state in self.conversation.states)

    def _check_failure(self, operation, error):
        self.require(type(error) is not ActorsError, "an actor crashed", error)
        is_stranger = self.conversation and self.owner not in self.span.owners()
        if isinstance(error, ConversationUnavailable):
            has_gone = self.span.may_have_gone(self.world.loop.time_ns())
            self.require(is_stranger or has_gone, "its owner was refused a live conversation")
            if is_stranger and self._was_ever_owner():
                self.world.note("refused: the old owner")
        elif isinstance(error, StoreError):
            self.require(self.world.has_had_trouble, "a healthy store failed", error)
            if isinstance(error, EncryptionKeyMissing):
                self.require(not self.process.keys, "a worker with every key lacked one")
                self.world.note("keys: a running worker was locked out")
            self.require("damaged" not in str(error), "the conversation seemed damaged")
            if isinstance(error, CommitUnknown) and operation.__name__ in ("turn", "start", "add"):
                self._check_it_tried_to_find_out()
        elif isinstance(error, Overloaded):
            most = self.world.scenario.max_backlog
            most = 0.5 if most is DEFAULT else most  # the lower of its two limits
            self.require(most and error.backlog > most, "it was refused within max_backlog")
            self.require(operation.__name__ not in _NEVER_REFUSED, "the wrong call was refused")
            if not self.world.has_had_trouble:
                self.require(error.backlog < _SLOWEST_WHEN_WELL, "a healthy store seemed behind")
            self.world.note("refused: Overloaded")
        elif not isinstance(error, SupervisorClosed):
            # A worker that was cut off may still have the old owner's own turn, and call that busy.
            is_stale = is_stranger and self.world.has_had_trouble and self._was_ever_owner()
            is_own_turn = is_stale and isinstance(error, ConversationBusy)
            self.require(not is_stranger or is_own_turn, "a stranger learned that it exists")

    def _check_it_tried_to_find_out(self):
        world, now = self.world, self.world.loop.time_ns()
        could_not = world.disk_full_until or self.process not in world.serving
        could_not = could_not or (world.scenario.store == "gets a key" and not self.process.keys)
        has_tried = now - self.span.began >= _LEAST_RESENDING
        self.require(
            has_tried or could_not or self.span.may_have_gone(now), "a commit was not sent again"
        )

    def bring_about(self, operation, owner=None):
        """Another call on the same conversation, at once and on any worker."""
        world, process = self.world, self.chance.choice(self.world.serving)
        if process.chats and world.is_taking_calls:
            call = Call(world, process, owner or self.owner, self.conversation)
            process.spawn(call.make(operation))

    def saw(self, seen, view, what):
        """What was read must have been true at some moment of the call, and the caller's then."""
        states = [state for state in self.span.states() if state.owner == self.owner]
        possible = [view(state.seen_by(self.process)) for state in states]
        self.require(seen in possible, f"{what} was never so during the call", seen, *possible)

    def check_has_no_secret(self, value, what):
        """Nothing that had been redacted when the call began."""
        secrets = self.span.states()[0].secrets
        if secrets:
            self.world.note(f"after a redaction: {what}")
            left = texts_in(value) & secrets
            self.require(not left, f"redacted text is in {what}", left)

    @contextmanager
    def intending(self, name, results_for_its_owner):
        """What the caller is told about a write must be what happened."""

        def results(state):
            return results_for_its_owner(state) if state.owner == self.owner else []

        intent, intents = Intent(name, self.process, results), self.conversation.intents
        intents.append(intent)
        try:
            yield
        except CommitUnknown:
            raise  # as after a cancellation, it may yet happen
        except ActorsError:
            for explanations in intent.explains:
                explanations.remove(intent)
                self.require(explanations, f"{name} failed, but was stored")
            intents[:] = [other for other in intents if other is not intent]
            raise
        intents[:] = [other for other in intents if other is not intent]
        if not intent.explains:
            needless = any(
                new.contents() in (old.contents(), old.seen_by(self.process).contents())
                for old in self.span.states()
                for new in results(old)
            )
            self.require(needless, f"{name} was acknowledged, but not stored")

    def some_key(self):
        """A key as a caller gives it, and as it is stored. There are few, so that they repeat."""
        key = self.chance.choice("abcd") if self.chance.random() < 0.3 else None
        return key, key_digest(key)

    def some_message(self):
        """The text and id of a message that is stored, or now and then of one that was."""
        ids, stored = self.conversation.ids, self.conversation.state.history.stored()
        texts = stored if self.chance.random() < 0.9 else list(ids)
        text = self.chance.choice(texts) if texts else "no such message"
        return text, ids.get(text, "no such id")

    def check_was_missing(self, text):
        self.saw(False, lambda state: text in state.history.reachable(), "a message's absence")

    def check_key_was_used(self, digest):
        self.saw(True, lambda state: digest in state.keys, "a key's use")


def name_of(error):
    """The name that a user would know it by."""
    public = (kind for kind in type(error).__mro__ if not kind.__module__.startswith("actors.st"))
    return getattr(error, "reason", next(public).__name__)


async def pause(chance):
    """Mostly short, so that races are close. Sometimes as long as a lease."""
    longest = chance.choice([0, 0, 0, 0.003, 0.003, 0.03, 0.03, 0.1, 0.1, 0.5])
    await asyncio.sleep(chance.random() * longest)
