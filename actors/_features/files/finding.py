"""`Supervisor.file`: finds a message that has the file, and reads only that file's bytes."""

import base64
from contextlib import aclosing

from actors._durations import NEVER
from actors._engine.catalog.reader import ATTEMPTS, Reader, Reshaped
from actors._engine.records import Records
from actors._errors import FileUnavailable, StoreError
from actors._features.files.index import FILE, FILE_INDEX, Index
from actors._history.apart import readable
from actors._history.log.entries import FORMAT, messages_of
from actors._history.log.records import Selection
from actors._history.parts import File, is_file_id
from actors._leases.worker import Worker
from actors._retry import Attempts


async def find_file(worker: Worker, owner: str, id: str, file_id: object) -> File:
    records, reader = Records(worker), Reader(worker, owner, id, files=False)
    index = Index((await records.read(owner, id, Selection(FILE_INDEX))).records)
    if not (isinstance(file_id, str) and is_file_id(file_id)):
        raise FileUnavailable
    # A file that is not in the index is inside its message, because it is small or an earlier
    # release stored it. Then every message must be searched.
    uses = index.uses.get(file_id)
    where = (0, NEVER) if uses is None else (uses.positions[-1], uses.positions[-1])
    file = await _search(reader, where, id, file_id)
    if file is not None and file.base64 is not None:
        return file
    if file is not None and uses is not None:
        for record in (await records.read(owner, id, Selection(FILE, uses.key))).records:
            return file._with(base64=base64.b64encode(record.body).decode())
    raise FileUnavailable


async def _search(reader: Reader, where: tuple[int, int], id: str, file_id: str) -> File | None:
    async for _ in Attempts(ATTEMPTS):
        entries = reader.each((where,), backwards=True, transcript_only=False)
        try:
            async with aclosing(entries):
                async for entry in entries:
                    for message in messages_of([entry] if entry[FORMAT] else [], id):
                        for file in readable(message).files:
                            if file.id == file_id:
                                return file
            return None
        except Reshaped:
            continue
    raise StoreError("the conversation's branches keep changing")
