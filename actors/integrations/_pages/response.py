"""Streams a page's reply as chunks, for a protocol to write in its own way."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any

from starlette.types import Send

from actors import ActorsError, Event, MessageUnavailable, Reply
from actors.integrations._pages.chat import Chat, Json
from actors.integrations._pages.chunks import Chunk
from actors.integrations._pages.header import Header
from actors.integrations._pages.loading import metadata_of
from actors.integrations._pages.narrator import Narrator
from actors.integrations._pages.visibility import Visibility
from actors.integrations.starlette import ReplyResponse

_NOTHING_STORED = {"error": "ReplyFailed", "detail": "The reply ended with nothing to store"}


class PageStream(ReplyResponse):
    """The base of both protocols' streams. A stream ends in one of three ways.

    It *finishes* once the reply is committed. It is *stopped* if the user stopped the reply and a
    reload will show what the page has. Otherwise it *fails*, even after a stop.
    """

    def __init__(
        self, chat: Chat, reply: Reply, show: Visibility, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(reply, headers=headers)
        self._chat, self._show, self._narrator = chat, show, Narrator(show)
        self._header: Header | None = None
        self._is_past_header = self._is_stored = False
        # The ids of the calls whose waits are in the store.
        self._committed_calls: set[str] = set()
        self._metadata: Json = {}
        self._finish_reason: str | None = None
        self._own_error: str | None = None  # from an `error` chunk

    @abstractmethod
    async def _begin(self, header: Header | None, earlier: list[Chunk]) -> str:
        """Return the opening events. `earlier` are the chunks of an answer that is continued."""

    @abstractmethod
    def _write(self, chunks: list[Chunk]) -> str: ...

    @abstractmethod
    def _end(self, is_stopped: bool) -> str: ...

    @abstractmethod
    def _fail(self, error: Json) -> str:
        """Return the events that end a failed stream. `error` is as in an error response's body."""

    async def _stream(self, send: Send) -> None:
        await self._start(send)
        header = self._header = await Header.of(self._reply)
        earlier = self._narrator.tell_earlier(header.earlier if header else ())
        text = await self._begin(header, earlier)
        if header is not None:
            text += self._write(self._narrator.tell(header.decided))
        if text:
            await self._send(send, text)
        await self._send_events(send)
        if header is not None:
            await self._read_the_store(header)

    def _body(self, events: list[Event]) -> str:
        told: list[Any] = []
        for kind, run in groupby((event.data for event in events), type):
            if kind is str and self._is_past_header:
                # Join the text, since the page renders once for each chunk.
                told.append("".join(run))
                continue
            for data in run:
                if self._is_past_header:
                    told.append(data)
                    self._note_the_ending(data)
                self._is_past_header = self._is_past_header or Header.from_event(data) is not None
        return self._write(self._narrator.tell(told))

    def _note_the_ending(self, event: object) -> None:
        match event:
            case {"type": "finish", "finishReason": str(reason)}:
                self._finish_reason = reason
            # Only the reasons that cut an answer short are passed on.
            case {"type": "model.end", "finish_reason": reason}:
                self._finish_reason = {"length": "length", "refusal": "content-filter"}.get(reason)
            case {"type": "error", "errorText": str(text)}:
                self._own_error = text

    async def _read_the_store(self, header: Header) -> None:
        """Read what is known only after the commit: the answer's metadata, and its waiting calls.

        An ordinary reply has neither, and so reads nothing.
        """
        chat, has_failed = self._chat, self._reply.failure is not None
        self._is_stored = bool(header.earlier) or header.id in self._reply.message_ids
        if self._is_stored and (has_failed or header.replaces or self._show.usage):
            with suppress(MessageUnavailable):  # it has been erased since
                if answer := (await chat.around(header.id)).answer:
                    self._metadata = metadata_of(answer, self._show)
        if self._is_stored and self._narrator.waiting():
            self._committed_calls = set(self._narrator.waiting())
            if has_failed:  # the steps after its last save may have been rolled back
                awaiting = await chat.chats.awaiting(chat.owner, chat.id)
                self._committed_calls = {str(call.id) for call in awaiting}

    def _last_event(self, failure: Exception | None) -> str:
        # Always send a last event, or the client would take a closed stream for a whole answer.
        error = self._reply.failure if failure is None else ActorsError.describe(failure)
        narrator, header = self._narrator, self._header
        lost = narrator.waiting().keys() - self._committed_calls
        text = self._write(narrator.end(is_whole=error is None, lost=lost))
        changed_the_page = header is None or header.replaces or narrator.has_content
        is_as_stored = self._is_stored or not changed_the_page
        if is_as_stored and (error is None or error.get("reason") == "stopped"):
            return text + self._end(is_stopped=error is not None)
        return text + self._fail(error or _NOTHING_STORED)
