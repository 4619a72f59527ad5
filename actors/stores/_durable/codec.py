"""Between entries and a database's rows: JSON, and encryption. No I/O."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from json.encoder import encode_basestring

from actors._history.jsontext import dumps
from actors._history.log.entries import JOINED, METADATA, PINNED, ROLES, Entry, entry_of, joined
from actors._history.log.state import Change
from actors._history.log.summary import Summary
from actors._history.message import decode
from actors.stores._durable.cipher import Cipher
from actors.stores._durable.database import AnnotationRow, MessageRow, Stored, Write
from actors.stores._durable.deltas import head_of
from actors.stores._protocol import (
    Annotation,
    Damaged,
    Inbox,
    Listed,
    Publication,
    Record,
    ReplyRecord,
    Subject,
)

_PLAIN_KINDS = {"user": "u", "assistant": "a", "system": PINNED, "joined": JOINED}
_STORED_ROLES = {**ROLES, JOINED: "joined"}


class Codec:
    def __init__(self, cipher: Cipher) -> None:
        self._cipher = cipher

    def write_of(self, change: Change, rows: Sequence[Record]) -> Write:
        """`rows` are those of the entries that it inserts."""
        base, state = change.base, change.state
        metadata = summary = None
        if change.metadata_edit is not None:
            metadata = self.seal_metadata(state.id, None, (state.metadata or "").encode())
        if state.summary is not base.summary:
            summary = self._seal_summary(state.id, state.summary)
        return Write(
            head_of(state),
            None if change.is_quiet else change.time,
            state.expiry,
            [*change.erased],
            rows,
            state.generation != base.generation,
            change.cleared_at,
            None if state.outline is base.outline else state.outline.text,
            metadata,
            state.metadata_version,
            summary,
            change.received,
            change.answers_inbox,
        )

    def _seal_summary(self, id: str, summary: Summary | None) -> bytes:
        return self._cipher.seal(dumps(summary).encode(), id, "summary") if summary else b""

    def seal_post(self, id: str, body: bytes) -> bytes:
        return self._cipher.seal(body, id, "post")

    def open_inbox(self, id: str, inbox: Inbox) -> Inbox:
        posts = [(number, at, self._json(id, "post", body)) for number, at, body in inbox.posts]
        return inbox._replace(posts=posts)

    def seal_publication(self, news: Publication) -> Publication:
        id, seal = news.conversation_id, self._cipher.seal
        events = news.events and seal(news.events, id, f"{news.id}/{news.total}")
        return news._replace(progress=seal(news.progress, id, news.id), events=events)

    def open_reply(self, id: str, reply: ReplyRecord) -> ReplyRecord:
        events = [(n, self._json(id, f"{reply.id}/{n}", array)) for n, array in reply.events]
        return reply._replace(progress=self._json(id, reply.id, reply.progress), events=events)

    def open_stored(self, id: str, stored: Stored) -> Stored:
        metadata = self.open_metadata(id, None, stored.metadata)
        return stored._replace(
            metadata=metadata,
            summary=self._json(id, "summary", stored.summary),
            messages=self.entries(id, stored.messages),
        )

    def open_annotation(self, subject: Subject, row: AnnotationRow) -> Annotation:
        metadata = row.metadata and self.open_metadata(subject.id, subject.position, row.metadata)
        if row.body is not None:
            old = MessageRow(subject.position or 0, 0, True, None, None, row.body, None)
            [entry] = self.entries(subject.id, [old])
            metadata = (entry[METADATA] or "").encode()
        return Annotation(row.version, metadata, row.alias)

    def open_listed(self, rows: Iterable[Listed]) -> list[Listed]:
        """One damaged conversation must not hide the others."""
        found = []
        for row in rows:
            try:
                metadata = self.open_metadata(row.id, None, row.metadata or b"")
            except Damaged:
                metadata = None
            found.append(row if metadata is row.metadata else row._replace(metadata=metadata))
        return found

    def rows(self, id: str, entries: Iterable[Record]) -> list[Record]:
        return [self._row(id, entry) for entry in entries]

    def entries(self, id: str, rows: Iterable[Record]) -> list[Entry]:
        with suppress(ValueError, LookupError, TypeError):  # not chained: they hold the text
            return [self._entry(id, row) for row in rows]
        raise Damaged

    def seal_metadata(self, id: str, position: int | None, text: bytes) -> bytes:
        return text and self._cipher.seal(text, id, _place_of_metadata(position))

    def open_metadata(self, id: str, position: int | None, value: bytes) -> bytes:
        text = self._json(id, _place_of_metadata(position), value)
        if text[:1] not in (b"", b"{"):
            raise Damaged
        return text

    def _json(self, id: str, place: str, value: bytes) -> bytes:
        if not value:
            return value
        with suppress(ValueError):
            text = self._cipher.open(value, id, place)
            json.loads(text.decode())  # here, where the error that would quote it can be dropped
            return text
        raise Damaged

    def _row(self, id: str, entry: Entry) -> Record:
        """A `MessageRow`, as a plain tuple for the reason that an entry is one."""
        position, time, said, alias, systems, kind, body, form, metadata = entry
        if form is None:
            text = f'["{_STORED_ROLES[kind]}",{encode_basestring(body)}]'
        else:
            text = f'["{_STORED_ROLES[kind]}",{body},"{form}",null]'
        sealed = self._cipher.seal(text.encode(), id, position)
        extra = self.seal_metadata(id, position, metadata.encode()) if metadata else b""
        return position, time, said, alias, systems, sealed, extra

    def _entry(self, id: str, row: Record) -> Entry:
        position, time, said, alias, systems, body, extra = row
        text = self._cipher.open(body, id, position)
        metadata = self.open_metadata(id, position, extra).decode() if extra else None
        if text.endswith(b'"]'):  # only a role and a text, as most are
            role, content = json.loads(text.decode())
            kind = _PLAIN_KINDS[role]
            return position, time, bool(said), alias, systems, kind, content, None, metadata
        is_joined = text.startswith(b'["joined"')
        message = decode(text.replace(b"joined", b"user", 1) if is_joined else text)
        if extra is not None:
            message._metadata = metadata
        entry = entry_of(message, position, bool(said), time, alias, systems)
        return joined(entry) if is_joined else entry


def _place_of_metadata(position: int | None) -> str:
    return "metadata" if position is None else f"{position}/metadata"
