"""A run's events: its start, a snapshot of the thread, the reply if there is one, and its end."""

from collections.abc import Iterable, Mapping

from starlette.responses import Response

from actors import Reply
from actors.integrations._event_stream import event
from actors.integrations._pages.chat import Chat, Json
from actors.integrations._pages.chunks import Chunk
from actors.integrations._pages.header import Header
from actors.integrations._pages.loading import newest_retold, retold
from actors.integrations._pages.response import PageStream
from actors.integrations._pages.visibility import Visibility
from actors.integrations.ag_ui._messages import Writer, question_message
from actors.integrations.ag_ui._request import Run

_APPROVAL = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


class RunStream(PageStream):
    def __init__(self, chat: Chat, reply: Reply, show: Visibility, run: Run) -> None:
        super().__init__(chat, reply, show)
        self._run, self._writer = run, Writer("")
        self._unsent = [_started(run)]  # so that even a failure comes after it

    async def _begin(self, header: Header | None, earlier: list[Chunk]) -> str:
        if header is None:
            return self._frames([])
        self._writer = Writer(header.id)
        self._writer.events(earlier)
        messages: list[Json] = []
        if header.question_id is not None:
            messages, _ = await _thread(self._chat, header.question_id, self._show)
        return self._frames(_snapshot(self._run, messages + self._writer.messages))

    def _write(self, chunks: list[Chunk]) -> str:
        return self._frames(self._writer.events(chunks))

    def _end(self, is_stopped: bool) -> str:
        outcome = {"type": "cancelled"} if is_stopped else _outcome(self._narrator.waiting())
        metadata = {"metadata": self._metadata} if self._metadata else {}
        return self._frames([_finished(self._run, outcome) | metadata])

    def _fail(self, error: Json) -> str:
        message = self._own_error or error["detail"]
        return self._frames([{"type": "RUN_ERROR", "message": message, "code": error["error"]}])

    def _frames(self, events: list[Json]) -> str:
        unsent, self._unsent = self._unsent, []
        return _frames(unsent + events)


async def loaded(chat: Chat | None, show: Visibility, run: Run) -> Response:
    """A run that only gives the thread, and what it waits for."""
    messages, waiting = await _thread(chat, None, show) if chat else ([], {})
    body = _frames([_started(run), *_snapshot(run, messages), _finished(run, _outcome(waiting))])
    return Response(body, headers={"cache-control": "no-store"}, media_type="text/event-stream")


async def _thread(
    chat: Chat, through: str | None, show: Visibility
) -> tuple[list[Json], dict[str, str]]:
    """The messages up to that stored one, or else to the end, and the calls that wait there."""
    newest_first: list[Json] = []
    waiting: dict[str, str] = {}
    is_newest = through is None
    async for exchange in chat.exchanges(through, files=True):
        if answer := exchange.answer:
            told = await newest_retold(chat, answer, show) if is_newest else retold(answer, show)
            waiting |= told.narrator.waiting()
            writer = Writer(answer.id)
            writer.events(told.chunks)
            newest_first += reversed(writer.messages)
        if exchange.question:
            newest_first.append(question_message(exchange.question))
        is_newest = False
    return newest_first[::-1], waiting


def _snapshot(run: Run, messages: list[Json]) -> list[Json]:
    """A client keeps the order of the messages that it has, and puts the others last. So one that
    lacks some earlier message must be emptied first."""
    ids = [message["id"] for message in messages if message["role"] != "activity"]
    known = set(ids)
    has = [id for id in run.message_ids if id in known]
    snapshot = {"type": "MESSAGES_SNAPSHOT", "messages": messages}
    return [snapshot] if has == ids[: len(has)] else [snapshot | {"messages": []}, snapshot]


def _outcome(waiting: Mapping[str, str]) -> Json:
    interrupts = [
        {"id": id, "reason": "tool_call", "toolCallId": id, "responseSchema": _APPROVAL}
        for id, waiting_for in waiting.items()
        if waiting_for == "approval"
    ]
    if interrupts:
        return {"type": "interrupt", "interrupts": interrupts}
    return {"type": "success"} | ({"pendingToolCallIds": list(waiting)} if waiting else {})


def _started(run: Run) -> Json:
    return {"type": "RUN_STARTED", "threadId": run.thread_id, "runId": run.id}


def _finished(run: Run, outcome: Json) -> Json:
    return _started(run) | {"type": "RUN_FINISHED", "outcome": outcome}


def _frames(events: Iterable[Json]) -> str:
    return "".join([event(None, each) for each in events])
