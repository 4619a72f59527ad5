"""The life of one turn. No I/O, and nothing here suspends.

Three parties act on a turn. Its *body* runs in the caller's task and edits the draft. Its *actor*
does all the writing, in a task where no caller can cancel it. And *anyone* may revoke it: `stop`,
a timeout, a deletion, the shutdown, or news that the lease is lost. Each calls a method here, and
since those are synchronous, whoever calls first wins and there is no state in between.

                 grant            finish                 committed
      WAITING ----------> OPEN ----------> FINISHED -----------------> ENDED
                          |  ^                |                          ^
                          |  | save           | interrupt                |
                          |--'                v                          |
                          '-------------> INTERRUPTED -------------------'
                             interrupt                 partial commit, if any

`interrupt` is for every ending but a normal exit: the body raised or was cancelled, or the turn was
revoked. It settles at once what may be kept, so that nothing the body does later can change that.
FINISHED leads to INTERRUPTED when a `stop` in another worker reaches the store before the commit.

A save commits a copy of the draft while the turn stays OPEN, and the body's other tasks may go on
editing meanwhile. Those edits are noted. If the save succeeds they are made again, on a new draft
that starts from what was saved. If it fails, the old draft has everything already.
"""

import asyncio
import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeVar

from actors._durations import NEVER
from actors._engine.conversations.mailbox import Request
from actors._engine.turns.calls import Calls
from actors._engine.turns.events import MODEL_DISCARD
from actors._engine.turns.outlet import Outlet
from actors._engine.turns.recorder import Occasion
from actors._engine.turns.relay import Relay
from actors._engine.turns.stream import Stream
from actors._engine.turns.waits import Interruptible
from actors._errors import ActorsError, InvalidMessage, MessageUnavailable, TurnAborted
from actors._history.log.draft import Draft
from actors._history.log.entries import POSITION, TIME, Entry, id_of
from actors._history.log.records import RecordChange, Selection
from actors._history.log.spans import covers
from actors._history.log.state import Change
from actors._history.message import Message
from actors._history.prompt import PromptCache
from actors._leases.tickets import Ticket
from actors._runtime import Waiter

T = TypeVar("T")
Snapshot = Callable[[], Iterable[object]]


Phase = Literal["waiting", "open", "finished", "interrupted", "ended"]
NotedEdit = tuple[Callable[..., object], tuple[object, ...]]


@dataclass(slots=True, eq=False, repr=False)
class TurnState(Request):
    is_turn: ClassVar[bool] = True
    # A subclass sets these two for a turn that a feature runs, and retries until it succeeds.
    is_retried: ClassVar[bool] = False
    taken_at_the_end: ClassVar[tuple[Selection, ...]] = ()  # records that its last commit erases

    keep_partial: bool = False
    timeout: int = NEVER
    phase: Phase = "waiting"
    task: object = None  # the task that entered the turn
    draft: Draft = field(init=False)  # from the grant on
    ticket: str = ""  # its lease's ticket
    started: int = 0  # when it was granted, in monotonic time
    first_position: int = 0  # this turn added every message from this position on

    revocation: ActorsError | None = None
    # The waits that a revocation must cancel, outermost first. The dict is an ordered set.
    waits: dict[Interruptible, None] = field(default_factory=dict)
    keeps_draft: bool = False  # settled by `interrupt`

    has_committed: bool = False
    saved: tuple[Entry, ...] = ()
    savers: tuple[Waiter, ...] = ()  # callers of `save` whom the actor has yet to serve
    taken: tuple[Selection, ...] = ()  # the records erased by the latest save that erased any
    on_save: Callable[[], None] | None = None
    on_end: Callable[[], None] | None = None
    _edits_while_saving: list[NotedEdit] | None = None

    streams: tuple[Stream[Any], ...] = ()
    stream_failure: InvalidMessage | None = None
    snapshot: Snapshot | None = None
    snapshot_failure: BaseException | None = None
    relay: Relay | None = None  # while one runs, and for a while after it has failed
    outlet: Outlet | None = None  # while `forward` runs
    recorded: Outlet | None = None  # the outlet that has a recorder, kept after `forward` has ended
    # Pending changes to stored messages' metadata, by message id.
    annotations: tuple[tuple[str, dict[str, Any]], ...] = ()
    # The events of its decisions, held until there is an outlet.
    opening_events: Sequence[object] = ()
    woken: tuple[str, ...] = ()  # see `Turn.woken`
    prompts: PromptCache | None = None  # made by the first prompt in a tool loop
    _calls: Calls | None = None

    # The transitions.

    def grant(self, draft: Draft, ticket: str, now: int) -> None:
        self.phase, self.draft, self.ticket, self.started = "open", draft, ticket, now
        self.first_position = draft.base.next_position

    def finish(self) -> None:
        """The body ended normally. Raises, and stays OPEN, if its streamed text is not valid."""
        if self.streams or self.relay:
            self._take_streamed(even_failed=False)
        if self.recorded is not None:
            self._tell_recorder("finish")
        self.phase, self.snapshot = "finished", None

    def interrupt(self, revocation: ActorsError | None) -> None:
        """End the turn early. `revocation` is None if the body raised or was cancelled."""
        self.keeps_draft = self.keep_partial and _allows_commit(revocation)
        if self.is_retried:  # a turn that will be retried keeps nothing, unless it was stopped
            self.keeps_draft = (
                isinstance(revocation, TurnAborted) and revocation.reason == "stopped"
            )
        # Take the snapshot before the phase changes, while it can still read the turn.
        if self.keeps_draft and not self._take_snapshot():
            try:
                self._take_streamed(even_failed=True)
            except InvalidMessage as error:
                self.keeps_draft, self.stream_failure = False, error
        if self.keeps_draft and self.phase == "open":
            try:
                self._tell_recorder("interrupt")
            # A recorder's failure must not lose the messages, or be raised in the task that called
            # `stop`.
            except Exception as error:
                self.snapshot_failure = error
        self.phase, self.revocation = "interrupted", revocation
        if revocation is not None:
            for innermost in {wait.task: wait for wait in self.waits}.values():
                innermost.interrupt.cancel()

    def end(self) -> None:
        self.phase, self.snapshot, self.task, self.on_save = "ended", None, None, None
        self.prompts = None
        # These refer back to the turn, and the cycles would wait for the garbage collector.
        self.relay = self._calls = self.recorded = None
        if self.on_end is not None:
            on_end, self.on_end = self.on_end, None
            on_end()

    # For the actor.

    async def before_grant(self, draft: Draft, lease_id: str) -> None:
        """Called under the lease if `is_retried`. An exception here fails the turn's entry."""

    async def after_failure(self, is_shutdown: bool) -> None:
        """Called under the lease if `is_retried`, once the failed turn will store nothing more."""

    def needs_actor(self) -> bool:
        return self.phase != "open" or bool(self.savers)

    def may_still_commit(self) -> bool:
        return _allows_commit(self.revocation)

    def begin_save(self) -> Draft:
        self._edits_while_saving = []
        return copy.copy(self.draft)

    def end_save(self, saving: Draft, change: Change | None) -> None:
        """`change` is what `saving` became, or None if the save failed."""
        edits, self._edits_while_saving = self._edits_while_saving or [], None
        if change is not None:
            self._note_saved(saving, change)
            self.draft = saving.after(change, self.draft)
            for edit, arguments in edits:
                edit(self.draft, *arguments)
            if self.on_save is not None:
                self.on_save()

    def committed(self, draft: Draft, change: Change) -> None:
        """Note the turn's last commit. Messages read from the turn afterwards have their ids, and
        include those that the commit evicted."""
        self._note_saved(draft, change)
        self.draft.kept, self.draft.added = change.unevicted, ()

    def _note_saved(self, draft: Draft, change: Change) -> None:
        if self.saved and draft.erased:
            self.saved = tuple(e for e in self.saved if not covers(draft.erased, e[POSITION]))
        self.saved += tuple(change.added)
        self.has_committed, self.taken = True, draft.taken or self.taken

    # For the body.

    @property
    def lease_id(self) -> str:
        return Ticket.parse(self.ticket).id

    @property
    def calls(self) -> Calls:
        self._calls = self._calls or Calls(self)
        return self._calls

    def publish(self, event: object) -> None:
        if self.outlet is not None and event is not None:
            self.outlet.send_soon(event)

    async def drain(self) -> None:
        """Wait until the reader has taken what was published."""
        if self.outlet is not None:
            await self.outlet.drain()

    def check_not_revoked(self) -> None:
        if self.revocation is not None:
            raise copy.copy(self.revocation)  # so that tracebacks do not pile up on one object

    def check_open(self) -> None:
        if self.phase != "open":
            self.check_not_revoked()
            raise RuntimeError("this turn has ended")

    def edit(self, edit: Callable[..., T], *arguments: object) -> T:
        """Call a method of the draft, once the text streamed so far is in its place."""
        self.check_open()
        if self.streams or self.relay:
            self._take_streamed(even_failed=False)
        return self._apply(edit, *arguments)

    def add(self, messages: tuple[Message, ...]) -> None:
        if self._calls is not None and self._calls.has_approved():
            self.edit(Draft.add_to_turn, messages)  # a new question would abandon that call
        elif (
            self.phase == "open"
            and self._edits_while_saving is None
            and not (self.streams or self.relay)
        ):
            # A fast path, which does what `edit` would with three fewer calls.
            self.draft.add(messages)
        else:
            self.edit(Draft.add, messages)
        self.snapshot = None

    def receive(self, messages: tuple[Message, ...], taken: Selection) -> None:
        self.edit(Draft.receive, messages, taken)
        self.snapshot = None

    def change_records(self, change: RecordChange) -> None:
        """Change the draft's records. Unlike `edit`, this does not split a streaming message."""
        self.check_open()
        self._apply(Draft.change_records, change)

    def annotate(self, position: int, changes: dict[str, Any]) -> None:
        self.check_open()
        entries = reversed(self.draft.kept.entries + self.draft.added)
        entry = next((entry for entry in entries if entry[POSITION] == position), None)
        if entry is None:
            raise MessageUnavailable
        if entry[TIME] is None and self._edits_while_saving is None:
            self.draft.annotate(position, changes)
        # The message is stored or being saved, so write separately: a commit would undo whatever
        # `update_metadata` has set since the message was read.
        else:
            self._apply(Draft.annotate, position, changes)
            self.annotations += ((id_of(self.draft.base.id, entry), changes),)

    def ask_to_save(self, waiter: Waiter) -> None:
        self.add(())
        self._tell_recorder("save")
        self.savers += (waiter,)

    def begin_relay(self, relay: Relay) -> None:
        self.add(())
        if self.relay is not None:
            raise RuntimeError("a turn relays one stream at a time")
        self.relay = relay

    def between_streams(self) -> None:
        """Called when a stream starts or ends, to move the text streamed so far into the draft."""
        self.check_open()
        if self.snapshot is None:
            self._take_streamed(even_failed=False)
        else:  # the text stays out of the draft, since the snapshot may yet stand in for it
            for stream in self.streams:
                if stream.failed:
                    stream.drop()

    def _apply(self, edit: Callable[..., T], *arguments: object) -> T:
        result = edit(self.draft, *arguments)
        if self._edits_while_saving is not None:
            self._edits_while_saving.append((edit, arguments))
        return result

    def _take_streamed(self, *, even_failed: bool) -> None:
        if (relay := self.relay) is not None and (even_failed or relay.has_failed):
            self.relay = None
            if even_failed:
                self._apply(Draft.add_relayed, relay.so_far())
            else:
                self.publish(MODEL_DISCARD)
        for stream in self.streams:
            for message in stream.take(even_failed=even_failed):
                self._apply(Draft.add_streamed, message)
        self.streams = tuple(stream for stream in self.streams if not stream.closed)

    def _tell_recorder(self, occasion: Occasion) -> None:
        if (outlet := self.recorded) is not None and outlet.recorder is not None:
            outlet.send_unrecorded(outlet.recorder.on_commit(occasion))
            if outlet is not self.outlet:  # `forward` has ended, so nothing would await the sends
                outlet.close()

    def _take_snapshot(self) -> bool:
        snapshot, self.snapshot = self.snapshot, None
        if snapshot is None:
            return False
        try:
            messages = tuple(map(Message.of, snapshot()))
        except (Exception, asyncio.CancelledError) as error:  # as from a cancelled tool's task
            self.snapshot_failure = error
            return False
        for stream in self.streams:
            stream.drop()
        self._apply(Draft.add, messages)
        return True


def _allows_commit(revocation: ActorsError | None) -> bool:
    """After a deletion, expiry, a lost lease or a commit in doubt, nothing more may be written."""
    if isinstance(revocation, TurnAborted):
        return revocation.reason != "lease_lost"
    return revocation is None
