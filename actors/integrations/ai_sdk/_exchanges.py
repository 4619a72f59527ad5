"""A transcript as the client sees it: each question, and one message for all that answers it."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass

from actors import Message, Reply, Supervisor
from actors.integrations.ai_sdk._questions import Json, notes_on

_FIRST_PAGE, _LATER_PAGES = 8, 500  # most callers want only the newest exchange


def answer_id(question_id: str) -> str:
    """Every answer to a question has the same id, so that on a page a new one replaces the old."""
    return f"{question_id}-reply"


@dataclass(frozen=True)
class Exchange:
    question: Message | None  # None for a greeting, or if the window has cut the question off
    answer: tuple[Message, ...]

    @property
    def notes(self) -> Json:
        return notes_on(self.question) if self.question else {}

    @property
    def id(self) -> str:
        """The client's id for the question, or else the stored one."""
        return self.notes.get("id") or str((self.question or self.answer[0]).id)

    @property
    def reply_id(self) -> str | None:
        """Of the latest reply to the question, whether or not it has stored anything."""
        return self.notes.get("reply")

    @property
    def is_interrupted(self) -> bool:
        return bool(self.answer) and self.answer[-1].metadata.get("interrupted") is True


@dataclass(frozen=True, repr=False)
class Chat:
    """One conversation of one owner."""

    chats: Supervisor
    owner: str
    id: str

    @staticmethod
    async def named(chats: Supervisor, owner: str, name: str) -> "Chat | None":
        """It creates nothing, since a page asks about its chat before anything has been said."""
        found = (await chats.conversations(owner, name=name, limit=1)).items
        return Chat(chats, owner, found[0].id) if found else None

    async def exchanges(self) -> AsyncGenerator[Exchange, None]:
        """Those of the current branch, newest first, without system messages."""
        answer: list[Message] = []
        cursor, limit = None, _FIRST_PAGE
        while True:
            page = await self.chats.transcript(
                self.owner, self.id, limit=limit, cursor=cursor, newest_first=True
            )
            for entry in page.items:
                if entry.message.role == "user":
                    yield Exchange(entry.message, tuple(reversed(answer)))
                    answer = []
                elif entry.message.role != "system":
                    answer.append(entry.message)
            if page.next_cursor is None:
                break
            cursor, limit = page.next_cursor, _LATER_PAGES
        if answer:
            yield Exchange(None, tuple(reversed(answer)))

    async def running_reply(self) -> Reply | None:
        return await self.chats.follow(self.owner, self.id)

    async def reply_to(self, exchange: Exchange) -> Reply | None:
        """Its latest reply, if that is running or ended in the last two minutes."""
        if exchange.reply_id is None:
            return None
        reply = await self.chats.follow(self.owner, self.id, after=exchange.reply_id)
        return reply if reply and reply.id == exchange.reply_id else None
