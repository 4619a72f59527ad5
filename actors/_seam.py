"""All that the integrations and the demo use beyond the public API.

They import nothing else that is private, and `lint-imports` holds them to it. So a change inside
the engine reaches them through this file or not at all.
"""

from collections.abc import AsyncIterable
from typing import Any, NamedTuple, TypeVar

from actors._durations import SECOND, Duration
from actors._engine.conversations.claim import OriginalIsRunning
from actors._engine.names import checked_id
from actors._engine.observer import Observer, TurnKind
from actors._engine.settings import DEFAULT
from actors._engine.stats import outcome_of
from actors._engine.turns.state import TurnState
from actors._engine.turns.stream import Sink
from actors._engine.turns.turn import Turn
from actors._errors import described
from actors._extras import needs_extra
from actors._features.inbox.attempts import NothingDue
from actors._features.replies.events import Item, as_json
from actors._features.replies.launch import CallerLeft
from actors._features.replies.reply import Reply
from actors._history.formats import base, neutral
from actors._history.formats.neutral import Call, Media, Part, Result, Text, arguments_from
from actors._history.log.draft import Draft
from actors._history.log.entries import POSITION, message_id
from actors._history.log.summary import Summary, as_message
from actors._history.message import Message
from actors._history.prompt import without_cut_turn
from actors._runtime import Interrupt, Waiter, current_runtime
from actors._supervisor.supervisor import Supervisor

__all__ = [
    "DEFAULT",
    "Call",
    "Duration",
    "Interrupt",
    "Item",
    "Media",
    "Part",
    "Result",
    "Text",
    "TurnKind",
    "TurnState",
    "Waiter",
    "arguments_from",
    "as_json",
    "checked_id",
    "described",
    "needs_extra",
]

T = TypeVar("T")


def history(turn: Turn) -> list[Message]:
    """`turn.messages`, less what a window left of a cut turn, for a framework's own prompt."""
    return without_cut_turn(turn.messages, cut=turn._state.draft.cut)


def summary_text(turn: Turn) -> str | None:
    """`turn.summary` as a prompt words it, to be sent as a user's message."""
    return as_message(summary).text if (summary := turn.summary) else None


class KeptSummary(NamedTuple):
    summary: Summary | None
    rewritten: bool
    erasures: tuple[int, int]


def keep_summary(turn: Turn) -> KeptSummary:
    """Call it before a `replace` that may turn out to leave the dialogue as it was."""
    draft = turn._state.draft
    return KeptSummary(draft.summary, draft.rewritten, _erasures(draft))


def put_summary_back(turn: Turn, kept: KeptSummary) -> None:
    """Undo what `replace` did to the summary, and to any that is being made."""
    turn._state.edit(_put_summary_back, kept)


def _put_summary_back(draft: Draft, kept: KeptSummary) -> None:
    if _erasures(draft) == kept.erasures:  # a clear, or a replace that was saved, is final
        draft.summary, draft.rewritten = kept.summary, kept.rewritten


def _erasures(draft: Draft) -> tuple[int, int]:
    return draft.base.rewrites, draft.cleared_at


def pop(turn: Turn) -> Message | None:
    """Remove the last message as `rewind` would, and return it."""
    return next(iter(turn._state.edit(Draft.pop)), None)


def is_plain(message: Message) -> bool:
    """Whether it is only a role and a text."""
    return message._format is None


def is_pinned(message: Message) -> bool:
    """Whether it is a system message that holds nothing but text."""
    return message._pinned


def parts_of(message: Message) -> list[Part] | None:
    """Its text, media, calls and results, in whichever provider's form. None for other JSON."""
    form = message._format
    if form is None:
        return [Text(message.text)]
    if form.name == "opaque":
        return None
    for_models = (neutral.NO_ATTACHMENT, neutral.NO_CONTENT, neutral.NO_REFERENT, neutral.NO_TOOL)
    return [part for part in form.read(message.to_dict()) if part not in for_models]


def reply_id(turn: Turn) -> str:
    """`Reply.id`, from inside that reply's turn."""
    return turn._state.lease_id


async def pour(turn: Turn, items: AsyncIterable[T], sink: Sink[T], *, collect: bool) -> None:
    """`turn.stream`, read into `sink`, whose own waits a revocation cuts short too. Without
    `collect`, it adds no message."""
    await turn._stream(items, collect).pour(sink)


def new_interrupt() -> Interrupt:
    """A block that another task can cut short, even around a generator that holds a scope."""
    return current_runtime().interrupt()


def shutdown_grace(chats: Supervisor) -> float:
    return chats._settings.shutdown_grace / SECOND


def log_reply_failure(chats: Supervisor, error: BaseException, conversation_id: str) -> None:
    chats._settings.log.reply_failed(error, conversation_id)


def observe(chats: Supervisor, observer: Observer) -> None:
    chats._lifespan.observe(observer)


def log_telemetry_failure(chats: Supervisor, error: Exception) -> None:
    chats._settings.log.error("telemetry_failed", error)


def open_turns(chats: Supervisor) -> int:
    """Like `stats`, it may be called from an exporter's thread."""
    engine = chats._lifespan.running
    actors = list(engine.roster.actors.values()) if engine else []
    return sum(actor.turn is not None for actor in actors)


def turn_ending(
    state: TurnState, body_error: BaseException | None, error: BaseException | None
) -> tuple[str, BaseException | None]:
    """The outcome and its cause, from the arguments of `TurnObserver.ended`.

    Beyond the outcomes of `Stats` there are "refused", "skipped" (another turn does its work) and
    "cancelled" (its caller stopped waiting to enter, or for a commit that may still succeed).
    """
    if state.revocation is not None:
        return outcome_of(state.revocation), state.error or state.revocation
    if body_error is not None:
        return "rolled_back", None if isinstance(body_error, CallerLeft) else body_error
    if error is None:
        return "committed" if state.error is None else outcome_of(state.error), state.error
    if not isinstance(error, Exception):
        return "cancelled", error
    if isinstance(error, NothingDue | OriginalIsRunning):
        return "skipped", None
    return "refused" if state.phase == "waiting" else "rolled_back", error


class ReplyReader:
    """Reads a reply for a response: many events at a time, and what comes before and after them."""

    def __init__(self, reply: Reply) -> None:
        self._reply, place = reply, reply._place
        self.start_id, self.end_id = f"{reply.id}.0", f"{reply.id}.end"
        self.client_has_start, self.client_has_end = place.has_start, place.has_end
        self.client_has_seen = place.seen
        # Waits for some events. There are none once the reply has ended. Raises as `events` does.
        self.items_after = reply._items_after

    def check_loop(self) -> None:
        self._reply._feed.runtime.check_current()

    def saved_ids(self) -> list[str]:
        feed = self._reply._feed
        return [message_id(feed.conversation_id, position) for position in feed.progress.saved]

    def failure(self) -> dict[str, Any] | None:
        """Once it has ended: what a client may be told, the same on every worker."""
        return self._reply._feed.progress.failure


def numbered(turn: Turn) -> dict[int, Message]:
    """`turn.messages` by their positions in the log, which unlike ids exist before the commit."""
    messages, draft = turn.messages, turn._state.draft
    stored = [entry[POSITION] for entry in draft.window().entries]
    streamed = range(draft.next_position, draft.next_position + len(messages) - len(stored))
    return dict(zip([*stored, *streamed], messages, strict=True))


def amend(turn: Turn, position: int, message: Message) -> None:
    """Put `message` in the place of one that is not committed yet, in the transcript too."""
    turn._state.edit(Draft.amend, position, message)


# What a repair says, so that a framework's prompt reads like `turn.prompt`.
EMPTY_QUESTION = base.EMPTY_QUESTION
INTERRUPTED = base.INTERRUPTED
