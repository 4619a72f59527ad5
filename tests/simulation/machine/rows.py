"""What a simulated store tells the oracle, which looks behind the supervisors' backs."""

import json
from typing import NamedTuple

from actors._features.inbox.posts import POST_KEY, posts_in
from actors._history.log.entries import KIND, POSITION, message_id, messages_of
from actors._history.log.records import TURN_KEY
from tests.simulation.machine.names import name_of_message, notes_of
from tests.simulation.model.state import Contents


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


def contents_of(id, entries, spans, details, metadata, summary, records):
    """Returns the `Contents`, and each message's id by its text."""
    messages = list(zip(entries, messages_of(entries, id), strict=True))
    texts = {e[POSITION]: name_of_message(message, e[POSITION]) for e, message in messages}
    waits = [deferral for deferral in details.waiting.deferrals if deferral.waiting_for]
    contents = Contents(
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
    )
    return contents, {text: message_id(id, position) for position, text in texts.items()}
