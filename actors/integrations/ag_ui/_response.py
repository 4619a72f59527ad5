"""A run's events: its start, a snapshot of the thread, the reply if there is one, and its end."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from starlette.responses import Response

from actors import Reply
from actors.integrations._event_stream import event
from actors.integrations._pages.chat import Chat, Json
from actors.integrations._pages.chunks import Chunk
from actors.integrations._pages.header import Header
from actors.integrations._pages.loading import newest_retold, retold
from actors.integrations._pages.narrator import Narrator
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
        self._run, self._writer = run, Writer("", set())
        # Sent with the first events, so that even an error comes after `RUN_STARTED`.
        self._unsent = [_started(run)]

    async def _begin(self, header: Header | None, earlier: list[Chunk]) -> str:
        if header is None:
            return self._frames([])
        before = _Thread()
        if header.question_id is not None:
            before = await _thread(self._chat, header.question_id, self._show)
        self._writer = Writer(header.id, before.call_ids)
        self._writer.events(earlier)
        return self._frames(_snapshot(self._run, before.messages + self._writer.messages))

    def _write(self, chunks: list[Chunk]) -> str:
        return self._frames(self._writer.events(chunks))

    def _end(self, is_stopped: bool) -> str:
        outcome = {"type": "cancelled"} if is_stopped else _outcome(self._narrator, self._writer)
        metadata = {"metadata": self._metadata} if self._metadata else {}
        return self._frames([_finished(self._run, outcome) | metadata])

    def _fail(self, error: Json) -> str:
        message = self._own_error or error["detail"]
        return self._frames([{"type": "RUN_ERROR", "message": message, "code": error["error"]}])

    def _frames(self, events: list[Json]) -> str:
        unsent, self._unsent = self._unsent, []
        return _frames(unsent + events)


async def loaded(chat: Chat | None, show: Visibility, run: Run) -> Response:
    """Serve a run that only loads the thread, and reports the calls that wait."""
    thread = await _thread(chat, None, show) if chat else _Thread()
    events = [_started(run), *_snapshot(run, thread.messages), _finished(run, thread.outcome)]
    headers = {"cache-control": "no-store"}
    return Response(_frames(events), headers=headers, media_type="text/event-stream")


@dataclass(repr=False)
class _Thread:
    messages: list[Json] = field(default_factory=list)
    call_ids: set[str] = field(default_factory=set)
    # The outcome of the thread's last answer.
    outcome: Json = field(default_factory=lambda: {"type": "success"})


async def _thread(chat: Chat, through: str | None, show: Visibility) -> _Thread:
    """Read the thread as AG-UI messages, up to the stored message `through` or to the end."""
    thread = _Thread()
    newest_first = [exchange async for exchange in chat.exchanges(through, files=True)]
    for exchange in reversed(newest_first):
        if exchange.question:
            thread.messages.append(question_message(exchange.question))
        if answer := exchange.answer:
            may_wait = through is None and exchange is newest_first[0]
            told = await newest_retold(chat, answer, show) if may_wait else retold(answer, show)
            writer = Writer(answer.id, thread.call_ids)
            writer.events(told.chunks)
            thread.messages += writer.messages
            thread.outcome = _outcome(told.narrator, writer)
    return thread


def _snapshot(run: Run, messages: list[Json]) -> list[Json]:
    """Make the snapshot events that leave the client with exactly `messages`.

    A client keeps the order of the messages that it has, and puts new ones last. So a client that
    lacks an earlier message is first sent an empty snapshot.
    """
    ids = [message["id"] for message in messages if message["role"] != "activity"]
    known = set(ids)
    has = [id for id in run.message_ids if id in known]
    snapshot = {"type": "MESSAGES_SNAPSHOT", "messages": messages}
    return [snapshot] if has == ids[: len(has)] else [snapshot | {"messages": []}, snapshot]


def _outcome(narrator: Narrator, writer: Writer) -> Json:
    waiting = narrator.waiting()
    interrupts = [
        {
            "id": narrator.approval_id(id),
            "reason": "tool_call",
            "toolCallId": writer.call_id(id),
            "responseSchema": _APPROVAL,
        }
        for id, waiting_for in waiting.items()
        if waiting_for == "approval"
    ]
    if interrupts:
        return {"type": "interrupt", "interrupts": interrupts}
    pending = [writer.call_id(id) for id in waiting]
    return {"type": "success"} | ({"pendingToolCallIds": pending} if pending else {})


def _started(run: Run) -> Json:
    return {"type": "RUN_STARTED", "threadId": run.thread_id, "runId": run.id}


def _finished(run: Run, outcome: Json) -> Json:
    return _started(run) | {"type": "RUN_FINISHED", "outcome": outcome}


def _frames(events: Iterable[Json]) -> str:
    return "".join([event(None, each) for each in events])
