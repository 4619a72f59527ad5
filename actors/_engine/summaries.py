"""Folds what a window would evict into a running summary, in the background.

The summarizer holds no lease, and may take as long as it likes. Its result then queues in the
mailbox as a brief write, and `Draft.fold` refuses it if the conversation has moved on meanwhile.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup

from actors._durations import SECOND
from actors._engine.conversations.mailbox import Fold
from actors._engine.conversations.roster import Roster
from actors._engine.settings import Summarizer
from actors._engine.shared import Shared
from actors._errors import ConversationUnavailable, SupervisorClosed
from actors._history.log.entries import POSITION, Entry, messages_of
from actors._history.log.state import Change, State
from actors._history.log.summary import Folding, text_on_branch
from actors._history.message import Message

_AT_ONCE = 100
_MOST_WAITING = 100_000
_LONGEST_SECONDS = 600


@dataclass(frozen=True, slots=True)
class SummaryDue:
    """What a summarizer is given. `summary` is the last one, or None. It returns a text that
    covers both that and `messages`, which the window is about to evict."""

    owner: str = field(repr=False)
    conversation_id: str
    summary: str | None = field(repr=False)
    messages: tuple[Message, ...]


class Summaries:
    def __init__(self, shared: Shared, roster: Roster, tasks: TaskGroup, summarizer: Summarizer):
        self._settings, self._roster, self._tasks = shared.settings, roster, tasks
        self._summarizer = summarizer
        self._limiter = anyio.CapacityLimiter(_AT_ONCE)
        self._again: dict[str, bool] = {}  # for each one under way: has there been a commit since?

    def after_commit(self, owner: str, change: Change) -> None:
        state = change.state
        if change.evicted:
            log = self._settings.log
            log.warning("messages_unsummarised", conversation_id=state.id, count=change.evicted)
        if state.id in self._again:
            self._again[state.id] = True
        elif len(self._again) < _MOST_WAITING and self._due(state):
            self._again[state.id] = True
            self._tasks.start_soon(self._catch_up, owner, state.id)

    async def _catch_up(self, owner: str, id: str) -> None:
        """Storing a summary is a commit too, so it goes on until nothing is due, or one fails."""
        try:
            while self._again[id] and self._roster.accepting:
                async with self._limiter:
                    self._again[id] = False
                    await self._attempt(owner, id)
        finally:
            del self._again[id]

    async def _attempt(self, owner: str, id: str) -> None:
        try:
            if folding := await self._summarize(owner, await self._roster.peek(owner, id)):
                request = Fold(folding)
                await self._roster.if_accepting().ask(owner, id, request)
                self._again[id] |= not request.was_current
        except (ConversationUnavailable, SupervisorClosed):
            self._again[id] = False
        except Exception as error:
            self._settings.log.error("summary_failed", error, conversation_id=id)

    async def _summarize(self, owner: str, state: State) -> Folding | None:
        entries = self._due(state)
        if not entries:
            return None
        earlier = text_on_branch(state.summary, state.outline)
        due = SummaryDue(owner, state.id, earlier, messages_of(entries, state.id))
        with anyio.fail_after(min(_LONGEST_SECONDS, self._settings.turn_timeout / SECOND)):
            text = await self._summarizer(due)
        if not Message.user(text).text.strip():  # which refuses what could not be stored
            raise ValueError("the summary is blank")
        positions = tuple(entry[POSITION] for entry in entries)
        return Folding(
            Message.user(text).text, positions, state.summary, state.rewrites, state.generation
        )

    def _due(self, state: State) -> Sequence[Entry]:
        window = state.window
        return [window.entries[index] for index in self._settings.window._overflow(window)]
