"""A conversation as a page sees it: each question, and one message for all that answers it.

An answer's id is the stored id of its first message. A question goes by the id that the client gave
it, which is kept in its metadata. An edit keeps the client's id, so that id means whichever version
is on the current branch. A stored id always means one version.

*Notes* are the dicts that this package keeps in a message's metadata, under the keys below.
"""

import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

from actors import Message, MessageUnavailable, Reply, Supervisor, TranscriptEntry

Json = dict[str, Any]

# Keys in a message's metadata.
ASKED = "ai_sdk"  # a question's notes, from either protocol
SHOWN = "shown"  # an answer's notes: see `notes.py`
SHOWN_AFTER = "shown_after"  # events that were shown after the message had been saved
CLIENT = "client"  # an object that the client may set and read, such as a rating

# The keys that the server sets in the metadata that a page is given. A client cannot set them.
SERVERS_KEYS = ("interrupted", "redacted", "usage", "version", "versions")

_FIRST_PAGE, _LONGEST_PAGE = 16, 500  # most callers want only the nearest exchange


def notes_on(message: Message, key: str) -> Json:
    """The notes under `key`. Empty if other code stored the message, or if it was redacted."""
    notes = message.metadata.get(key)
    return notes if isinstance(notes, dict) else {}


@dataclass(frozen=True, repr=False)
class PageMessage:
    """What a page shows as one message: a question, or all the steps of an answer."""

    entries: tuple[TranscriptEntry, ...]  # at least one

    @property
    def messages(self) -> tuple[Message, ...]:
        """The stored messages, which lack their large files unless read with `files=True`."""
        return tuple(entry.message for entry in self.entries)

    @property
    def first(self) -> Message:
        """The first stored message. A branch switch names it, and its metadata holds the notes."""
        return self.entries[0].message

    @property
    def stored_id(self) -> str:
        return str(self.first.id)

    @property
    def id(self) -> str:
        """The id by which the page knows this message."""
        notes = notes_on(self.first, ASKED if self.first.role == "user" else SHOWN)
        return str(notes.get("id") or self.stored_id)

    @property
    def is_redacted(self) -> bool:
        """Whether every stored message is redacted.

        Redacting closes the calls that wait. The "not run" results that this adds are ignored here,
        since they hold no user's text.
        """
        own = [m for m in self.messages if notes_on(m, "result").get("outcome") != "closed"]
        return bool(own) and all(message.metadata.get("redacted") is True for message in own)

    @property
    def is_interrupted(self) -> bool:
        return any(message.metadata.get("interrupted") is True for message in self.messages)

    @property
    def versions(self) -> tuple[str, ...]:
        """The stored ids of this message and its alternatives, oldest first."""
        return self.entries[0].alternatives


@dataclass(frozen=True, repr=False)
class Exchange:
    question: PageMessage | None  # None for a greeting, or if the window has cut the question off
    answer: PageMessage | None
    forks: tuple[str, ...] = ()  # the ids of the alternatives to its messages, on other branches

    @staticmethod
    def of(entries: Sequence[TranscriptEntry]) -> "Exchange":
        question = tuple(e for e in entries if e.message.role == "user")
        answer = tuple(e for e in entries if e.message.role in ("assistant", "tool"))
        return Exchange(
            PageMessage(question) if question else None,
            PageMessage(answer) if answer else None,
            tuple(id for e in entries for id in e.alternatives if id != e.message.id),
        )

    @property
    def sides(self) -> list[PageMessage]:
        return [side for side in (self.question, self.answer) if side]

    @property
    def size(self) -> int:
        """Roughly the exchange's stored size in bytes, without the files that were not read."""
        messages = [message for side in self.sides for message in side.messages]
        stored = [(message.to_dict(), message.metadata) for message in messages]
        return len(json.dumps(stored, ensure_ascii=False).encode())

    @property
    def question_id(self) -> str | None:
        """The question's stored id."""
        return self.question.stored_id if self.question else None

    @property
    def notes(self) -> Json:
        return notes_on(self.question.first, ASKED) if self.question else {}

    @property
    def reply_id(self) -> str | None:
        """The id of the latest reply to the question, even if that reply has stored nothing."""
        return self.notes.get("reply")


@dataclass(frozen=True, repr=False)
class Chat:
    """One conversation of one owner."""

    chats: Supervisor
    owner: str
    id: str

    @staticmethod
    async def named(chats: Supervisor, owner: str, name: str) -> "Chat | None":
        """Find a chat by name. It is not created, since a page loads a chat before it exists."""
        found = (await chats.conversations(owner, name=name, limit=1)).items
        return Chat(chats, owner, found[0].id) if found else None

    async def exchanges(
        self, start: str | None = None, *, files: bool = False
    ) -> AsyncGenerator[Exchange, None]:
        """Yield exchanges newest first, back from the stored message `start` or from the end."""
        entries: list[TranscriptEntry] = []
        async with aclosing(self._entries(start, backwards=True, files=files)) as older:
            async for entry in older:
                entries.append(entry)
                if entry.message.role == "user":
                    yield Exchange.of(entries[::-1])
                    entries = []
        if entries:
            yield Exchange.of(entries[::-1])

    async def newest(self, start: str | None = None, *, files: bool = False) -> Exchange:
        """The first exchange that `exchanges` yields, or an empty `Exchange` if there is none."""
        async with aclosing(self.exchanges(start, files=files)) as exchanges:
            return await anext(exchanges, Exchange(None, None))

    async def around(self, stored_id: str, *, files: bool = False) -> Exchange:
        """The whole exchange that holds this message, on any branch. Raises as `find` does."""
        last = stored_id
        async with aclosing(self._entries(stored_id, backwards=False, files=False)) as newer:
            async for entry in newer:
                if entry.message.role == "user" and entry.message.id != stored_id:
                    break
                last = str(entry.message.id)
        return await self.newest(last, files=files)

    async def every_exchange(
        self, *, files: bool = False
    ) -> AsyncGenerator[tuple[Exchange, Exchange | None], None]:
        """Yield the exchanges of all branches, each with the exchange before it.

        The current branch comes first, and each branch runs newest first. A question comes once for
        each of its answers.
        """
        seen: set[tuple[str, ...]] = set()
        ends: list[str | None] = [None]
        visited: set[str] = set()
        while ends:
            async with aclosing(self.exchanges(ends.pop(), files=files)) as exchanges:
                exchange = await anext(exchanges, None)
                while exchange is not None:
                    ids = tuple(str(m.id) for side in exchange.sides for m in side.messages)
                    if ids in seen:
                        break
                    seen.add(ids)
                    visited.update(ids)
                    before = await anext(exchanges, None)
                    yield exchange, before
                    for fork in exchange.forks:
                        if fork not in visited:
                            visited.add(fork)
                            ends.append(await self.end_of_branch(fork))
                    exchange = before

    async def end_of_branch(self, stored_id: str) -> str:
        """The stored id of the last message on the branch through `stored_id`."""
        async for entry in self._entries(stored_id, backwards=False, files=False):
            stored_id = str(entry.message.id)
        return stored_id

    async def holding(self, stored_id: str) -> PageMessage | None:
        """The page's message that has this stored message in it, if any does."""
        with suppress(MessageUnavailable):
            for side in (await self.around(stored_id)).sides:
                if side.id == stored_id or any(each.id == stored_id for each in side.messages):
                    return side
        return None

    async def find(self, id: str) -> PageMessage:
        """Find a page's message on any branch, by its own id or that of a stored message in it.

        Raises `MessageUnavailable` if there is none, or if the id is a system message's.
        """
        if found := await self.holding(id):
            return found
        async with aclosing(self.every_exchange()) as exchanges:
            async for exchange, _ in exchanges:
                if exchange.question and exchange.question.id == id:
                    return exchange.question
        raise MessageUnavailable

    async def redact(self, id: str) -> None:
        """Redact all that the page shows as that message. Raises as `find` does."""
        found = await self.find(id)
        for message in found.messages:
            await self.chats.redact(self.owner, self.id, str(message.id))
        # Redaction erased the notes. Put the id back, since an open page still uses it.
        if found.id != found.stored_id:
            key = ASKED if found.first.role == "user" else SHOWN
            await self.annotate(found, {key: {"id": found.id}})

    async def annotate(self, message: PageMessage, changes: Json) -> None:
        await self.chats.update_metadata(self.owner, self.id, changes, message_id=message.stored_id)

    async def reply_to(self, exchange: Exchange) -> Reply | None:
        """The exchange's latest reply, if that is running or ended in the last two minutes."""
        if exchange.reply_id is None:
            return None
        reply = await self.chats.follow(self.owner, self.id, after=exchange.reply_id)
        return reply if reply and reply.id == exchange.reply_id else None

    async def _entries(
        self, start: str | None, *, backwards: bool, files: bool
    ) -> AsyncGenerator[TranscriptEntry, None]:
        cursor, limit = None, _FIRST_PAGE
        while True:
            page = await self.chats.transcript(
                self.owner,
                self.id,
                limit=limit,
                cursor=cursor,
                start=start,
                newest_first=backwards,
                files=files,
            )
            for entry in page.items:
                yield entry
            if page.next_cursor is None:
                return
            cursor, limit = page.next_cursor, min(4 * limit, _LONGEST_PAGE)
