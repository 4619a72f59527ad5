"""A stored conversation's rows, read as a supervisor would read them."""

from actors._features.files.index import FILE
from actors._history.apart import Apart
from actors._history.formats import APART
from actors._history.log.entries import BODY, FORMAT, Entry
from actors._history.log.records import Record
from actors.stores._durable.codec import Codec
from actors.stores._durable.dumps import Dump


def opened(dump: Dump, codec: Codec) -> tuple[list[Entry], list[Record]]:
    """Decode a conversation's messages, with their files back in place, and its records."""
    write = dump.write
    records = codec.open_records(dump.id, write.records.put if write.records else ())
    files = {record.key: record.body for record in records if record.kind == FILE}
    entries = [
        Apart.parse(entry[BODY]).whole(entry, files) if entry[FORMAT] == APART.name else entry
        for entry in codec.entries(dump.id, write.inserted)
    ]
    return entries, records
