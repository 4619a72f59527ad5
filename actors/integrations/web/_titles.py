"""A chat is called after its first question, until someone gives it a title.

The two have a key each in the conversation's metadata, so a rename wins whichever is written last.
The question's words are copied there because a sidebar must not read every chat, and because
without a transcript the question itself is soon evicted.
"""

from collections.abc import Mapping
from typing import Any

from actors import ConversationInfo, Message
from actors.integrations._pages.chat import Chat, Json
from actors.integrations._pages.questions import ui_parts

TITLE = "title"  # the user's or the application's
OPENING = "first_question"  # {"id": its stored id, "text": how it begins}

_LENGTH = 60
_FIRST_MESSAGES = 8  # room for instructions and a greeting ahead of the question


def title_of(info: ConversationInfo) -> str | None:
    for title in info.metadata.get(TITLE), _copy_in(info.metadata).get("text"):
        if title and isinstance(title, str):
            return title
    return None


async def retitle(chat: Chat, metadata: Mapping[str, Any] | None = None) -> None:
    """Bring the copy up to date. It looks again after writing, so that of two requests that race,
    the slower cannot leave words that the faster has redacted."""
    while True:
        if metadata is None:
            metadata = (await chat.chats.info(chat.owner, chat.id)).metadata
        copy = _copy_in(metadata)
        if (wanted := await _opening(chat, copy)) == copy:
            return
        await chat.chats.update_metadata(chat.owner, chat.id, {OPENING: wanted or None})
        metadata = None


async def _opening(chat: Chat, copy: Json) -> Json:
    page = await chat.chats.transcript(chat.owner, chat.id, limit=_FIRST_MESSAGES, files=False)
    said = [entry for entry in page.items if entry.message.role != "system"]
    first = next((entry for entry in said if entry.message.role == "user"), None)
    if first is None:
        return copy if said else {}
    # Otherwise the question that was copied has been evicted, and this is a later one.
    if not copy or copy.get("id") in first.alternatives or first is said[-1]:
        return {"id": first.message.id, "text": _beginning(first.message)}
    return copy


def _beginning(question: Message) -> str:
    if question.metadata.get("redacted") is True:
        return ""
    # As the page shows it, so that an attached text file lends its name and not its content.
    parts = ui_parts(question, files_at="")
    text = " ".join(part["text"] for part in parts if part["type"] == "text").strip()
    text = text or next((part.get("filename", "") for part in parts if part["type"] == "file"), "")
    line = " ".join(text.split(maxsplit=_LENGTH)[:_LENGTH])
    return line if len(line) <= _LENGTH else f"{line[: _LENGTH - 1].rstrip()}…"


def _copy_in(metadata: Mapping[str, Any]) -> Json:
    copy = metadata.get(OPENING)
    return copy if isinstance(copy, dict) else {}
