"""Folds what a window would evict into a running summary, in the background.

The summarizer holds no lease, so no turn waits for it. Its result then queues in the mailbox as a
brief write, and is refused if the conversation has moved on meanwhile.

That refusal is all that keeps workers apart: two may summarise the same messages, and the second
result is dropped. To prevent the second call would take another lease, and a worker that died
holding that one would hold up the summary until it lapsed.
"""

import math
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup

from actors._durations import SECOND
from actors._engine.catalog.reader import Reshaped
from actors._engine.catalog.views import Views
from actors._engine.conversations.roster import Roster
from actors._engine.settings import Settings, Summarizer
from actors._errors import ConversationUnavailable, SupervisorClosed
from actors._features.summaries.folding import Fold, Slice, next_slice
from actors._history.log.entries import messages_of
from actors._history.log.state import State
from actors._history.log.summary import text_on_branch
from actors._history.message import Message

_AT_ONCE = 100
_MOST_WAITING = 100_000
_LONGEST_SECONDS = 600


@dataclass(frozen=True, slots=True)
class SummaryDue:
    """What a summarizer is given. `summary` is the previous summary, or None. `messages` are the
    oldest that the window has no room for. The summarizer returns a text that covers both."""

    owner: str = field(repr=False)
    conversation_id: str
    summary: str | None = field(repr=False)
    messages: tuple[Message, ...]


class Summaries:
    def __init__(
        self,
        settings: Settings,
        roster: Roster,
        views: Views,
        tasks: TaskGroup,
        summarizer: Summarizer,
    ) -> None:
        self._settings, self._roster, self._views, self._tasks = settings, roster, views, tasks
        self._summarizer = summarizer
        self._limiter = anyio.CapacityLimiter(_AT_ONCE)
        # For each conversation that is being summarised, whether there has been a commit since.
        # The key has the owner too, because a task cannot go on reading after a transfer.
        self._again: dict[tuple[str, str], bool] = {}

    def after_commit(self, owner: str, state: State) -> None:
        if (owner, state.id) in self._again:
            self._again[owner, state.id] = True
        elif len(self._again) < _MOST_WAITING and (
            self._settings.window._overflow(state.window) or state.evicted()
        ):
            self._again[owner, state.id] = True
            self._tasks.start_soon(self._catch_up, owner, state.id)

    async def _catch_up(self, owner: str, id: str) -> None:
        """Summarise until nothing is due or an attempt fails.

        Storing a summary is a commit too, so it starts the next round.
        """
        try:
            while self._again[owner, id] and self._roster.accepting:
                async with self._limiter:
                    self._again[owner, id] = False
                    await self._attempt(owner, id)
        finally:
            del self._again[owner, id]

    async def _attempt(self, owner: str, id: str) -> None:
        try:
            state = await self._roster.peek(owner, id)
            due = await next_slice(self._views, owner, state, self._settings.window)
            if due and (text := await self._summarize(owner, state, due)):
                fold = Fold(self._views, owner, state, due, text)
                await self._roster.if_accepting().ask(owner, id, fold)
                self._again[owner, id] = (
                    True  # there has been a commit, whether this one or another
                )
        except Reshaped:
            self._again[owner, id] = True
        except (ConversationUnavailable, SupervisorClosed):
            self._again[owner, id] = False
        except Exception as error:
            self._settings.log.error("summary_failed", error, conversation_id=id)

    async def _summarize(self, owner: str, state: State, covered: Slice) -> str | None:
        """The summarizer's text, or None if it has failed."""
        earlier = text_on_branch(state.summary, state.outline)
        due = SummaryDue(owner, state.id, earlier, messages_of(covered.entries, state.id))
        try:
            with anyio.fail_after(min(_LONGEST_SECONDS, self._settings.turn_timeout / SECOND)):
                result = await self._summarizer(due)
            text = Message.user(result).text  # this raises for text that could not be stored
            if not text.strip():
                raise ValueError("the summary is blank")
            return text
        except (Exception, anyio.get_cancelled_exc_class()) as error:
            # Awaiting a cancelled future raises a cancellation that is not ours. Let through, it
            # would cancel the whole engine's task group.
            if not isinstance(error, Exception) and anyio.current_effective_deadline() == -math.inf:
                raise
            self._settings.log.error("summary_failed", error, conversation_id=due.conversation_id)
            return None
