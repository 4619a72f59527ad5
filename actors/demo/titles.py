"""A conversation is called after its first question, until the visitor renames it.

The two titles have a key each, so that a rename wins even if the first question is saved after it.
"""

from actors import ConversationInfo, Supervisor, Turn

LONGEST = 60


def title_of(info: ConversationInfo) -> str | None:
    title: str | None = info.metadata.get("chosen_title") or info.metadata.get("title")
    return title


def suggest_title(turn: Turn, question: str) -> None:
    turn.metadata.setdefault("title", question.strip()[:LONGEST])


def withdraw_title(turn: Turn) -> None:
    turn.metadata.pop("title", None)


async def choose_title(chats: Supervisor, owner: str, id: str, title: str) -> None:
    """It does not wait for a running reply. A blank title goes back to the first question."""
    await chats.update_metadata(owner, id, {"chosen_title": title.strip() or None})
