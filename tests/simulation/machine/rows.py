"""What a simulated store tells the oracle, which looks behind the supervisors' backs."""

import json
from typing import NamedTuple

from actors._features.inbox.posts import POST_KEY, TIMER, WOKEN, posts_in
from actors._history.log.entries import KIND, POSITION, message_id, messages_of
from actors._history.log.records import TURN_KEY
from tests.simulation.machine.names import name_of_message, notes_of, texts_in
from tests.simulation.model.state import Contents
from tests.simulation.model.timers import MICROSECOND

UNCOUNTED = "timer", "woken", "events"  # kinds of record that can change while no counter does


class Row(NamedTuple):
    """Cheap to read. Whenever a conversation's contents change, so do its `counters`."""

    owner: bytes
    name: bytes | None
    holder: str
    waiting: str  # the tickets in line, with spaces between
    deadline: int
    expiry: int
    attempts: int  # of its inbox
    version: int
    counters: tuple


class Found(NamedTuple):
    contents: Contents
    ids: dict  # of its messages, by their texts
    texts: set  # all that are anywhere in it, decrypted


def contents_of(id, ids, owner, entries, spans, details, metadata, summary, records):
    """`ids` are those that its messages have had so far."""
    messages = list(zip(entries, messages_of(entries, id), strict=True))
    texts = {e[POSITION]: name_of_message(message, ids, e[POSITION]) for e, message in messages}
    waits = [deferral for deferral in details.waiting.deferrals if deferral.waiting_for]
    contents = Contents(
        owner=owner.decode(),
        window=tuple(texts.get(p) for low, high in spans for p in range(low, high + 1)),
        messages=[(texts[e[POSITION]], e[KIND], notes_of(message)) for e, message in messages],
        metadata=json.loads(metadata or "{}"),
        summary=summary[1] if summary else None,
        has_transcript=details.has_transcript,
        keys={record.key for record in records if record.kind == TURN_KEY},
        inbox=[tuple(m.text for m in post.messages) for post in posts_in(records)],
        post_keys={record.key for record in records if record.kind == POST_KEY},
        waits={(texts.get(each.position), each.number, each.waiting_for) for each in waits},
        is_awaiting=details.waiting.is_awaiting,
        timers=set(_timers_in(records)),
    )
    ids = {text: message_id(id, position) for position, text in texts.items()}
    return Found(contents, ids, texts_in((entries, details, metadata, summary, records)))


def _timers_in(records):
    for record in records:
        if record.kind == WOKEN:
            due_at, key = json.loads(record.body)
            yield key, due_at // MICROSECOND, "woken"
        elif record.kind == TIMER and record.due_at is not None:  # a cancellation leaves one too
            yield json.loads(record.body), record.due_at // MICROSECOND, "pending"
