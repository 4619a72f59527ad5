"""A conversation's rows as they are stored, and which of their values are sealed. No I/O."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from actors._history.log.records import RecordChange
from actors.stores._durable.cipher import header_of
from actors.stores._durable.codec import place_of_metadata, place_of_record
from actors.stores._durable.database import Write
from actors.stores._protocol import New, Row

T = TypeVar("T")

AT_ONCE = 200  # conversations
BATCH_BYTES = 2 * 2**20  # bounds the memory of one read, and the write that follows it
ROW_BYTES = 100  # counted for each row, so that many tiny ones fill a batch too

# A whole conversation at one moment, still sealed. It lacks its lease, and records that expire.
Dump = New[Write]


class SealedColumn(NamedTuple):
    table: str
    column: str
    key: tuple[str, ...]  # the columns that name a row. The first is the conversation's id.
    place: Callable[..., object]  # given the rest of the key
    holds_json: bool = True

    def binding(self, key: Row) -> tuple[str, object]:
        """The conversation and the place that this row's value is bound to."""
        return str(key[0]), self.place(*key[1:])


_MESSAGE, _RECORD = ("conversation", "position"), ("scope", "kind", "key", "seq")
SEALED_COLUMNS = (
    SealedColumn("conversations", "metadata", ("id",), lambda: place_of_metadata(None)),
    SealedColumn("conversations", "summary", ("id",), lambda: "summary"),
    SealedColumn("messages", "body", _MESSAGE, str),
    SealedColumn("messages", "metadata", _MESSAGE, place_of_metadata),
    SealedColumn("records", "body", _RECORD, lambda *name: place_of_record(*name[:2]), False),
)


def with_values(dump: Dump, change: Callable[[bytes, object], bytes]) -> Dump:
    """Each value that it has in those columns becomes `change(value, place)`."""
    write = dump.write
    messages = [
        (at, *rest, change(body, at), metadata and change(metadata, place_of_metadata(at)))
        for at, *rest, body, metadata in write.inserted
    ]
    records = [
        record._replace(body=change(record.body, place_of_record(record.kind, record.key)))
        for record in (write.records.put if write.records else ())
    ]
    write = write._replace(
        metadata=write.metadata and change(write.metadata, place_of_metadata(None)),
        summary=write.summary and change(write.summary, "summary"),
        inserted=messages,
        records=RecordChange(records),
    )
    return dump._replace(write=write)


def headers_in(dumps: Sequence[Dump]) -> list[bytes]:
    """The values' headers. The plain header is last, so that it is refused beside any other."""
    headers = set()

    def note(value: bytes, place: object) -> bytes:
        if value:
            headers.add(header_of(value))
        return value

    for dump in dumps:
        with_values(dump, note)
    return sorted(headers, reverse=True)


def in_batches(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size >= BATCH_BYTES or len(batch) == AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
