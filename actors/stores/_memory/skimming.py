"""Skims a log that is held in memory, as a database would give it."""

from anyio.lowlevel import checkpoint

from actors._history.jsontext import dumps
from actors._history.log.entries import (
    ALIAS,
    BODY,
    FORMAT,
    IN_TRANSCRIPT,
    KIND,
    POSITION,
    ROLES,
    Entry,
)
from actors.stores._memory.conversation import Conversation
from actors.stores._protocol import Skim, Skimmed, Stretch

_SLICE = 2**17  # characters that are encoded before other tasks get a turn


async def skimmed(row: Conversation | None, high: int, skim: Skim) -> Skimmed:
    await checkpoint()
    entries = [] if row is None else row.entries_in(Stretch(0, high, skim.most), backwards=True)
    count = skim.fitting([len(entry[BODY]) for entry in entries])
    in_transcript = [entry for entry in entries[:count] if entry[IN_TRANSCRIPT]]
    return Skimmed(
        [entry[POSITION] for entry in in_transcript],
        [entry[ALIAS] for entry in in_transcript],
        [await _as_json(entry) for entry in in_transcript],
        skim.rest([entry[POSITION] for entry in entries], count),
    )


async def _as_json(entry: Entry) -> bytes:
    role, body, form = ROLES[entry[KIND]], entry[BODY], entry[FORMAT]
    opening, closing = ("", f',"{form}",null]') if form else ('"', '"]')
    pieces = [f'["{role}",{opening}'.encode()]
    for start in range(0, len(body), _SLICE):
        if start:
            await checkpoint()
        piece = body[start : start + _SLICE]
        pieces.append((piece if form else dumps(piece)[1:-1]).encode())
    return b"".join([*pieces, closing.encode()])
