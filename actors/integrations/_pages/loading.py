"""A stored answer as the chunks that streamed it, and what a page is told about a message."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import anyio

from actors import Reply, ToolCall
from actors.integrations._pages.chat import CLIENT, SERVERS_KEYS, Chat, Json, PageMessage, notes_on
from actors.integrations._pages.chunks import Chunk
from actors.integrations._pages.header import Header
from actors.integrations._pages.narrator import NO_RESULT, Narrator
from actors.integrations._pages.notes import events_of
from actors.integrations._pages.visibility import Visibility

# How long to wait for a reply to save its question, or to report how it ended.
PATIENCE_SECONDS = 5


class Retold(NamedTuple):
    chunks: list[Chunk]
    narrator: Narrator  # knows the approvals, and the calls that wait


def retold(
    answer: PageMessage,
    show: Visibility,
    files_at: str | None = None,
    awaiting: Sequence[ToolCall] = (),
) -> Retold:
    narrator = Narrator(show)
    if answer.is_redacted:  # Every step of a redacted answer has the same note, so show it once.
        events: Sequence[object] = [next((m.text for m in answer.messages if m.text), "")]
    else:
        events = events_of(answer.messages, awaiting, files_at)
    chunks = narrator.tell(events) + narrator.end(is_whole=not answer.is_interrupted)
    return Retold(chunks, narrator)


async def newest_retold(
    chat: Chat, answer: PageMessage, show: Visibility, files_at: str | None = None
) -> Retold:
    """Like `retold`, for the branch's last answer, which alone can have calls that wait."""
    told = retold(answer, show, files_at)
    # `awaiting` reads the whole window with its files, so ask only if some call has no result.
    if any(map(_may_wait, told.chunks)):
        return retold(answer, show, files_at, await chat.chats.awaiting(chat.owner, chat.id))
    return told


def _may_wait(chunk: Chunk) -> bool:
    is_yielded_call = chunk["type"] == "tool-input-available" and "providerExecuted" not in chunk
    return is_yielded_call or chunk.get("errorText") == NO_RESULT


def metadata_of(message: PageMessage, show: Visibility) -> Json:
    """All of a stored message's metadata that a client may see."""
    own = notes_on(message.first, CLIENT)
    metadata = {key: value for key, value in own.items() if key not in SERVERS_KEYS}
    if len(message.versions) > 1:
        metadata["versions"] = list(message.versions)
        metadata["version"] = message.versions.index(message.stored_id)
    if message.is_redacted:
        metadata["redacted"] = True
    if message.first.role != "user" and message.is_interrupted:
        metadata["interrupted"] = True
    if show.usage:
        usage: Counter[str] = Counter()
        for counts in (notes_on(each, "usage") for each in message.messages):
            usage.update({name: count for name, count in counts.items() if type(count) is int})
        metadata |= {"usage": dict(usage)} if usage else {}
    return metadata


async def running_reply(chat: Chat) -> Reply | None:
    """The chat's running reply, once its question is stored.

    Returns None for a reply that no page started, since its events are of another kind.
    """
    if reply := await chat.chats.follow(chat.owner, chat.id):
        with anyio.move_on_after(PATIENCE_SECONDS):
            return reply if await Header.of(reply) else None
    return None
