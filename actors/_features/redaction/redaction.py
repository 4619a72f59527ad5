"""`redact`: one commit rewrites the message, and erases whatever was made from it.

That commit raises the conversation's generation, so no worker serves a copy that it has cached. The
message's files go by themselves, as they do when any message that uses them is erased.
"""

from collections.abc import Sequence

from actors._engine.catalog.views import Views
from actors._engine.conversations.mailbox import Write
from actors._history.apart import readable
from actors._history.log.draft import Draft
from actors._history.log.entries import KIND, POSITION, messages_of
from actors._history.log.records import RecordChange, Selection
from actors._history.log.spans import covers
from actors._history.redacted import redacted


class Redaction(Write):
    is_quiet = True

    def __init__(self, views: Views, owner: str, message_id: str, copies: Sequence[Selection]):
        """`copies` are the records that may hold any message's text."""
        super().__init__(self._redact)
        self._views, self._owner, self._message_id, self._copies = views, owner, message_id, copies

    async def _redact(self, draft: Draft) -> bool:
        entry = await self._views.reader(self._owner, draft.base).find(self._message_id)
        [message] = messages_of([entry], draft.base.id)
        draft.close_calls()  # first, since they are known by their places in the message
        draft.rewrite(entry, redacted(readable(message)))

        through = draft.outline.path_to(draft.summary[0]) if draft.summary else ()
        is_dialogue = entry[KIND] not in self._views.retention.window._instructions
        if is_dialogue and covers(through, entry[POSITION]):
            draft.summary = None  # so all that it covered is due again
        draft.change_records(RecordChange(erase=self._copies))
        return True
