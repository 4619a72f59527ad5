"""`redact`: one commit rewrites the message, and erases whatever was made from it.

That commit raises the conversation's generation, so no worker serves a copy that it has cached. The
message's files go by themselves, as they do when any message that uses them is erased.
"""

from collections.abc import Sequence

from actors._engine.catalog.reader import Reader
from actors._engine.catalog.views import Views
from actors._engine.conversations.mailbox import Write
from actors._history.apart import readable
from actors._history.log.draft import Draft
from actors._history.log.entries import IN_TRANSCRIPT, KIND, POSITION, Entry, messages_of
from actors._history.log.records import RecordChange, Selection
from actors._history.log.spans import covers, spans_of
from actors._history.message import Message
from actors._history.parts import File
from actors._history.redacted import redacted


class Redaction(Write):
    is_quiet = True

    def __init__(self, views: Views, owner: str, message_id: str, copies: Sequence[Selection]):
        """`copies` are the records that may hold any message's text."""
        super().__init__(self._redact)
        self._views, self._owner, self._message_id, self._copies = views, owner, message_id, copies

    async def _redact(self, draft: Draft) -> bool:
        reader = self._views.reader(self._owner, draft.base)
        entry = await reader.find(self._message_id)
        original = _message_in(entry)
        copies = [
            e for e in await _inserted_by_replace(reader, draft) if e[POSITION] != entry[POSITION]
        ]
        draft.close_calls()  # first, since some tool calls cannot be recognised once redacted
        for old in entry, *(e for e in copies if _says_the_same(_message_in(e), original)):
            draft.rewrite(old, redacted(_message_in(old)))

        # A message that `replace` removed may have reached the summary through a copy of it.
        through = draft.outline.path_to(draft.summary[0]) if draft.summary else ()
        in_summary = covers(through, entry[POSITION]) or _was_replaced(draft, entry[POSITION])
        is_dialogue = entry[KIND] not in self._views.retention.window._instructions
        if is_dialogue and in_summary:
            draft.summary = None  # everything that it covered will be summarised again
        draft.change_records(RecordChange(erase=self._copies))
        return True


async def _inserted_by_replace(reader: Reader, draft: Draft) -> list[Entry]:
    """The messages that `replace` inserted. No transcript shows them, so a user could not find them
    to redact."""
    found = {e[POSITION]: e for e in draft.kept.entries if not e[IN_TRANSCRIPT]}
    if evicted := spans_of([p for p in draft.dialogue.window_only if p not in found]):
        found |= {e[POSITION]: e async for e in reader.each(evicted, transcript_only=False)}
    return list(found.values())


def _was_replaced(draft: Draft, position: int) -> bool:
    dialogue = draft.dialogue
    return covers(dialogue.replaced, position) and not covers(sorted(dialogue.kept), position)


def _message_in(entry: Entry) -> Message:
    return readable(messages_of([entry], "")[0])


def _says_the_same(one: Message, other: Message) -> bool:
    same_text = bool(one.text) and one.text == other.text
    return one.role == other.role and (same_text or _contents(one) == _contents(other))


def _contents(message: Message) -> list[object]:
    """The parts to compare. Files compare by id, since one may have been read without bytes."""
    return [(p.id or p.url) if isinstance(p, File) else p for p in message.parts]
