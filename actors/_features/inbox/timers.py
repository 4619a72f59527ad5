"""Setting, replacing and cancelling timers. An attempt is what fires them."""

from collections.abc import Iterable
from typing import Any

from actors._durations import NEVER, Duration, nanoseconds
from actors._engine.names import key_digest
from actors._engine.records import Records, json_in
from actors._engine.turns.state import TurnState
from actors._errors import ConversationBusy
from actors._features.inbox.posts import TIMER, WOKEN
from actors._history.jsontext import dumps
from actors._history.log.records import NEXT, Record, RecordChange, Selection
from actors._history.log.timers import MOST_TIMERS, Timer, checked_key
from actors.stores._protocol import Condition


def setting(key: str, after: Duration | None, now: int) -> Record:
    """The record that a call to `wake` asks for. One with no `due_at` is a cancellation."""
    due_at = None if after is None else min(now + nanoseconds("after", after, zero=True), NEVER)
    return record_of(checked_key(key), due_at)


def record_of(key: str, due_at: int | None) -> Record:
    """A record's name is not encrypted, so it has only a digest of the key."""
    return Record(TIMER, key_digest(f"timer {key}") or "", 0, dumps(key).encode(), due_at)


def as_fired(timer: Record) -> Record:
    """The record that takes a timer's place when it fires. It is never due itself."""
    return Record(WOKEN, timer.key, timer.seq, dumps([timer.due_at, json_in(timer)]).encode())


def timers_in(records: Iterable[Record]) -> list[Timer]:
    """The timers, earliest first. A timer that has fired counts until its handler succeeds."""
    found: list[Any] = [
        json_in(record) if record.kind == WOKEN else [record.due_at, json_in(record)]
        for record in records
        if record.kind in (TIMER, WOKEN)
    ]
    timers: dict[str, Timer] = {}
    for due_at, key in sorted(found):
        timers.setdefault(key, Timer(key, due_at))
    return list(timers.values())


async def store(records: Records, owner: str, id: str, timer: Record) -> None:
    """Set or cancel a timer. A fired timer with the same key is erased, and so not retried."""

    async def stores(record: Record, *conditions: Condition) -> bool:
        change = RecordChange([record._replace(seq=NEXT)], namesakes)
        return (await records.edit(owner, id, change, *conditions, is_durable=True)).unmet is None

    namesakes = Selection(TIMER, timer.key), Selection(WOKEN, timer.key)
    if timer.due_at is None:
        # The `copy` command notices only a change that takes a number, so a cancellation stores a
        # record that has already expired.
        await stores(Record(TIMER, timer.key, expires_at=0))
        return
    has_room = [Condition(Selection(kind), most=MOST_TIMERS - 1) for kind in (TIMER, WOKEN)]
    replaces_one = Condition(Selection(TIMER, timer.key), least=1)
    if not (await stores(timer, *has_room) or await stores(timer, replaces_one)):
        raise _too_many()


def add_to_draft(turn: TurnState, timer: Record, is_handler: bool) -> None:
    """Set or cancel a timer with the turn's commit.

    A handler keeps the fired timer that woke it, so that it is retried if it fails after a save.
    """
    turn.check_open()
    put = [] if timer.due_at is None else [timer]
    unsaved = turn.draft.records.put if turn.draft.records else ()
    if len({record.key for record in (*unsaved, *put) if record.kind == TIMER}) > MOST_TIMERS:
        raise _too_many()
    kinds = [TIMER] if is_handler else [TIMER, WOKEN]
    turn.change_records(RecordChange(put, [Selection(kind, timer.key) for kind in kinds]))


def _too_many() -> ConversationBusy:
    return ConversationBusy(setting="the limit on a conversation's timers", limit=MOST_TIMERS)
