"""Setting, replacing and cancelling timers. An attempt is what fires them."""

from typing import NamedTuple

from actors._durations import NEVER, Duration, nanoseconds
from actors._engine.names import key_digest
from actors._engine.records import Records
from actors._engine.turns.state import TurnState
from actors._errors import ConversationBusy, InvalidArgument
from actors._features.inbox.posts import TIMER, WOKEN
from actors._history.jsontext import dumps
from actors._history.log.records import NEXT, Record, RecordChange, Selection
from actors.stores._protocol import Condition

MOST_TIMERS = 100  # of one conversation
_LONGEST_KEY = 200


class Timer(NamedTuple):
    key: str
    due_at: int | None  # None cancels it

    @property
    def digest(self) -> str:
        """Stands for the key in a record's name, which is not encrypted."""
        return key_digest(f"timer {self.key}") or ""

    def record(self, seq: int) -> Record:
        return Record(TIMER, self.digest, seq, dumps(self.key).encode(), self.due_at)


def checked(key: object, after: Duration | None, now: int) -> Timer:
    due_at = None if after is None else min(now + nanoseconds("after", after, zero=True), NEVER)
    return Timer(checked_key(key), due_at)


def checked_key(key: object) -> str:
    if not isinstance(key, str) or len(key) > _LONGEST_KEY:
        raise InvalidArgument(f"a timer's key must be a str of at most {_LONGEST_KEY} characters")
    if key.encode(errors="replace").decode() != key:
        raise InvalidArgument("a timer's key holds a lone surrogate, which is not valid Unicode")
    return str.__str__(key)


async def store(records: Records, owner: str, id: str, timer: Timer) -> None:
    """It also replaces one that has fired, whose handler is then not tried again for it."""

    async def stores(change: RecordChange, *conditions: Condition) -> bool:
        return (await records.edit(owner, id, change, *conditions, is_durable=True)).unmet is None

    namesakes = Selection(TIMER, timer.digest), Selection(WOKEN, timer.digest)
    if timer.due_at is None:
        # `copy` notices only a change that takes a number, so put a record that is never read.
        expired = Record(TIMER, timer.digest, NEXT, expires_at=0)
        await stores(RecordChange([expired], namesakes))
        return
    change = RecordChange([timer.record(NEXT)], namesakes)
    has_room = [Condition(Selection(kind), most=MOST_TIMERS - 1) for kind in (TIMER, WOKEN)]
    replaces_one = Condition(Selection(TIMER, timer.digest), least=1)
    if not (await stores(change, *has_room) or await stores(change, replaces_one)):
        raise _too_many()


def add_to_draft(turn: TurnState, timer: Timer, is_handler: bool) -> None:
    """A handler leaves the timer that woke it, in case it fails after it has saved this one."""
    turn.check_open()
    put = [] if timer.due_at is None else [timer.record(0)]
    unsaved = turn.draft.records.put if turn.draft.records else ()
    if len({record.key for record in (*unsaved, *put) if record.kind == TIMER}) > MOST_TIMERS:
        raise _too_many()
    kinds = [TIMER] if is_handler else [TIMER, WOKEN]
    turn.change_records(RecordChange(put, [Selection(kind, timer.digest) for kind in kinds]))


def _too_many() -> ConversationBusy:
    return ConversationBusy(setting="the limit on a conversation's timers", limit=MOST_TIMERS)
