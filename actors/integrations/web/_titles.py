"""A chat is named after its first question, until someone gives it a title.

The question's text and the title have separate keys in the conversation's metadata, so a rename
wins whichever is written last. The text is copied there because a sidebar must not read every chat,
and because without a transcript the question itself is soon evicted.
"""

from collections.abc import Mapping
from typing import Any

from actors import ConversationInfo, Message
from actors.integrations._pages.chat import Chat, Json
from actors.integrations._pages.questions import ui_parts

TITLE = "title"  # a title that the user or the application set
OPENING = "first_question"  # {"id": its stored id, "text": how it begins}

_LENGTH = 60
_FIRST_MESSAGES = 8  # room for instructions and a greeting ahead of the question


def title_of(info: ConversationInfo) -> str | None:
    for title in info.metadata.get(TITLE), _copy_in(info.metadata).get("text"):
        if title and isinstance(title, str):
            return title
    return None


async def retitle(chat: Chat, metadata: Mapping[str, Any] | None = None) -> None:
    """Update the copy of the first question in the conversation's metadata.

    It checks again after each write. Otherwise, if two requests raced, the slower could write back
    text that the faster had just redacted.
    """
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
    dialogue = [entry for entry in page.items if entry.message.role != "system"]
    first = next((entry for entry in dialogue if entry.message.role == "user"), None)
    if first is None:
        return copy if dialogue else {}
    # Use this question if there is no copy yet, if it is a version of the copied question, or if
    # nothing follows it. Otherwise the copied question has been evicted, and this is a later one.
    if not copy or copy.get("id") in first.alternatives or first is dialogue[-1]:
        return {"id": first.message.id, "text": _beginning(first.message)}
    return copy


def _beginning(question: Message) -> str:
    if question.metadata.get("redacted") is True:
        return ""
    # Use the parts as the page shows them, so that an attached text file gives its name and not its
    # content.
    parts = ui_parts(question, files_at="")
    text = " ".join(part["text"] for part in parts if part["type"] == "text").strip()
    text = text or next((part.get("filename", "") for part in parts if part["type"] == "file"), "")
    line = " ".join(text.split(maxsplit=_LENGTH)[:_LENGTH])
    return line if len(line) <= _LENGTH else f"{line[: _LENGTH - 1].rstrip()}…"


def _copy_in(metadata: Mapping[str, Any]) -> Json:
    copy = metadata.get(OPENING)
    return copy if isinstance(copy, dict) else {}
