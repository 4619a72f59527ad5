"""Converts between the engine's states and a database's rows, with JSON and encryption. No I/O."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress

from actors._history.jsontext import dumps
from actors._history.log import entries
from actors._history.log.entries import JOINED, PINNED, POSITION, ROLES, Entry
from actors._history.log.outline import Outline
from actors._history.log.records import Record, RecordChange
from actors._history.log.remembered import Remembered
from actors._history.log.spans import Spans, minus
from actors._history.log.state import Change, Details, State
from actors._history.message import from_stored_form
from actors.stores._durable.cipher import Cipher
from actors.stores._durable.database import Head, Stored, Write
from actors.stores._protocol import Damaged, Listed, Row

_PLAIN_KINDS = {"user": "u", "assistant": "a", "system": PINNED, "joined": JOINED}
_STORED_ROLES = {**ROLES, JOINED: "joined"}
_UNREADABLE = ValueError, LookupError, TypeError  # never chained, since they may hold the text


def place_of_metadata(position: int | None) -> str:
    return "metadata" if position is None else f"{position}/metadata"


def place_of_record(kind: str, key: str) -> str:
    return f"{kind}/{key}" if key else kind


def details_in(text: str) -> Details:
    with suppress(*_UNREADABLE):
        return Details.parse(json.loads(text))
    raise Damaged


def spans_lacked(known: State, stored: Stored) -> Spans:
    """The positions of the window's messages that the reader has yet to be sent."""
    newest, _ = known.newest()
    with suppress(*_UNREADABLE):
        return minus(
            json.loads(stored.head.remembered), [] if stored.outline is not None else [(0, newest)]
        )
    raise Damaged


class Codec:
    def __init__(self, cipher: Cipher) -> None:
        self._cipher = cipher

    def write_of(self, change: Change, rows: Sequence[Row]) -> Write:
        """Encode a change. The caller has already encoded its inserted entries as `rows`."""
        base, state = change.base, change.state
        metadata = summary = None
        if change.metadata_edit is not None:
            metadata = self.seal_metadata(state.id, None, (state.metadata or "").encode())
        if state.summary is not base.summary:
            text = dumps(state.summary) if state.summary else ""
            summary = self._cipher.seal(text.encode(), state.id, "summary")
        remembered, details = dumps(state.window.spans), dumps(state.details)
        return Write(
            Head(state.version, state.next_position, remembered, details, state.receipts),
            None if change.is_quiet else change.time,
            state.idle_timeout,
            state.expiry,
            state.metadata_version,
            metadata,
            summary,
            None if state.outline is base.outline else state.outline.text,
            rows,
            change.records and self.seal_records(state.id, change.records),
            [*change.erased],
            state.generation != base.generation,
            change.recency,
        )

    def state_of(self, id: str, known: State, stored: Stored, sent: Iterable[Entry]) -> State:
        """The current state, from what the database sent to a reader that had `known`."""
        head, by_position = stored.head, {entry[POSITION]: entry for entry in sent}
        if stored.outline is None:
            by_position = {entry[POSITION]: entry for entry in known.window.entries} | by_position
        with suppress(*_UNREADABLE):
            spans = json.loads(head.remembered)
            window = [by_position[p] for low, high in spans for p in range(low, high + 1)]
            summary = self._cipher.open(stored.summary, id, "summary").decode()
            return State(
                id,
                Remembered.of(window, known.window.counts),
                known.outline if stored.outline is None else Outline.parse(stored.outline),
                head.next_position,
                details_in(head.details),
                tuple(json.loads(summary)) if summary else None,
                self.open_metadata(id, None, stored.metadata).decode() or None,
                stored.deadline,
                stored.idle_timeout,
                stored.expiry,
                head.version,
                stored.metadata_version,
                stored.generation,
                head.receipts,
            )
        raise Damaged

    def seal_records(self, id: str, change: RecordChange) -> RecordChange:
        seal = self._cipher.seal
        put = [
            r._replace(body=seal(r.body, id, place_of_record(r.kind, r.key))) for r in change.put
        ]
        return change._replace(put=put)

    def open_records(self, id: str, rows: Iterable[Row]) -> list[Record]:
        return [
            Record(kind, key, seq, self._cipher.open(body, id, place_of_record(kind, key)), *times)
            for kind, key, seq, body, *times in rows
        ]

    def open_listed(self, rows: Iterable[Listed]) -> list[Listed]:
        """Decode a listing. A damaged row gets None as its metadata, so the rest still show."""
        found = []
        for row in rows:
            try:
                metadata = self.open_metadata(row.id, None, row.metadata or b"")
                found.append(row._replace(metadata=metadata, details=details_in(row.details)))
            except Damaged:
                found.append(row._replace(metadata=None, details=Details()))
        return found

    def seal_metadata(self, id: str, position: int | None, text: bytes) -> bytes:
        return self._cipher.seal(text, id, place_of_metadata(position))

    def open_metadata(self, id: str, position: int | None, value: bytes) -> bytes:
        text = self._cipher.open(value, id, place_of_metadata(position))
        with suppress(ValueError):  # parsed here, where the error that would quote it is dropped
            if not text or isinstance(json.loads(text.decode()), dict):
                return text
        raise Damaged

    def rows(self, id: str, inserted: Iterable[Row]) -> list[Row]:
        return [self._row(id, entry) for entry in inserted]

    def entries(self, id: str, rows: Iterable[Row]) -> list[Entry]:
        with suppress(*_UNREADABLE):
            return [self._entry(id, row) for row in rows]
        raise Damaged

    def bodies(self, id: str, positions: Sequence[int], sealed: Sequence[bytes]) -> list[bytes]:
        """Decrypt messages to their JSON. A damaged one comes back empty, and the others whole."""
        with suppress(Damaged):
            return self._cipher.open_all(sealed, id, positions)
        found = []
        for position, body in zip(positions, sealed, strict=False):
            try:
                found.append(self._cipher.open(body, id, position))
            except Damaged:
                found.append(b"")
        return found

    def _row(self, id: str, entry: Entry) -> Row:
        """Encode an entry. A row is a plain tuple, which the garbage collector stops tracking."""
        position, time, in_transcript, alias, systems, kind, body, form, metadata = entry
        role = _STORED_ROLES[kind]
        text = dumps((role, body) if form is None else (role, json.loads(body), form, None))
        sealed = self._cipher.seal(text.encode(), id, position)
        extra = self.seal_metadata(id, position, metadata.encode()) if metadata else b""
        return position, time, in_transcript, alias, systems, sealed, extra

    def _entry(self, id: str, row: Row) -> Entry:
        position, time, in_transcript, alias, systems, body, extra = row
        role, content, *rest = json.loads(self._cipher.open(body, id, position).decode())
        metadata = self.open_metadata(id, position, extra).decode() if extra else None
        if not rest and isinstance(content, str):  # only a role and a text, as most are
            kind = _PLAIN_KINDS[role]
            return (
                position,
                time,
                bool(in_transcript),
                alias,
                systems,
                kind,
                content,
                None,
                metadata,
            )
        message = from_stored_form(["user" if role == "joined" else role, content, *rest])
        if extra is not None:
            message._metadata = metadata
        entry = entries.entry_of(message, position, bool(in_transcript), time, alias, systems)
        return entries.joined(entry) if role == "joined" else entry
