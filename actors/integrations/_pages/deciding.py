"""Turns approvals and tools' outputs into a reply that continues the same answer.

A decision never stops a running reply, because that reply may be running the tool that the first
click approved, such as a refund. The key is made from what the client posted, so a second click
follows the reply that the first began.
"""

import json
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from functools import partial

from actors import CallUnavailable, InvalidMessage, Reply, Supervisor, Turn
from actors.integrations._pages.asking import Options, digest
from actors.integrations._pages.chat import ASKED, Chat, Exchange
from actors.integrations._pages.chunks import mended
from actors.integrations._pages.header import Header
from actors.integrations._pages.narrator import NO_RESULT, Narrator
from actors.integrations._pages.notes import events_of
from actors.integrations._pages.recording import Recording
from actors.integrations._pages.request import Decided, Seen, Verdict
from actors.integrations._pages.whereabouts import last_answer


async def decide(
    chats: Supervisor, owner: str, decided: Decided, options: Options
) -> tuple[Chat, Reply]:
    """Start a reply with the client's decisions.

    Raises `CallUnavailable` unless each call that has no result waits for that kind of decision.
    """
    chat = await Chat.named(chats, owner, decided.name)
    exchange = await _exchange(chat, decided.answer_id) if chat else None
    if chat is None or exchange is None or exchange.answer is None:
        raise CallUnavailable

    narrator = Narrator(options.show)
    narrator.tell(events_of(exchange.answer.messages))
    posted = _by_call(decided.verdicts, narrator)
    verdicts = {id: verdict for id, verdict in posted.items() if not narrator.has_result(id)}
    if any(_size_of(verdict.value) > options.max_size for verdict in verdicts.values()):
        raise InvalidMessage(f"a tool's output is larger than {options.max_size} bytes")
    # If every call has a result already, the key finds the reply that gave them. If there is no
    # such reply, the turn is refused.
    verdicts = verdicts or posted
    return chat, await chats.start(
        owner,
        chat.id,
        partial(_run, chat, verdicts, options),
        key=digest(exchange.answer.stored_id, posted),
        after=exchange.answer.stored_id,
        decisions={id: verdict.decision() for id, verdict in verdicts.items()},
        timeout=options.timeout,
    )


def _size_of(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def _by_call(verdicts: Sequence[Verdict], narrator: Narrator) -> dict[str, Verdict]:
    """Key the verdicts by their calls' ids.

    Raises `CallUnavailable` for an approval that this answer did not ask for, or if every verdict
    only echoes the server.
    """
    found = {}
    for verdict in verdicts:
        if (verdict.kind, verdict.value) == ("error", NO_RESULT):
            # This is the narrator's own error for a call that was cut off, which the page posts
            # back.
            continue
        id = narrator.call_for_approval(verdict.about) if verdict.is_on_approval else verdict.about
        if id is None:
            raise CallUnavailable
        found[id] = verdict
    if not found:
        raise CallUnavailable
    return found


async def _exchange(chat: Chat, answer_id: str | None) -> Exchange | None:
    if answer_id is None:
        return await chat.newest()
    return await last_answer(chat, [Seen(answer_id, "assistant", "")])


async def _run(
    chat: Chat, verdicts: Mapping[str, Verdict], options: Options, turn: Turn
) -> AsyncGenerator[object, None]:
    """The body of the reply. The decisions have been committed before it runs."""
    exchange = await chat.newest(files=True)
    assert exchange.answer is not None
    if exchange.question:
        notes = exchange.notes | {"reply": turn.reply_id}
        await chat.annotate(exchange.question, {ASKED: notes})

    events = events_of(exchange.answer.messages, (*turn.open_calls, *turn.awaiting))
    results = [e for e in events if e["type"] == "tool.result" and e["id"] in verdicts]
    earlier = [event for event in events if event not in results]
    yield Header(exchange.answer.id, exchange.question_id, False, earlier, results).as_event()

    recording = Recording(turn, options.show, earlier=events)
    for id, verdict in verdicts.items():
        if verdict.kind == "approve":
            yield {"type": "page.approved", "id": id, "reason": mended(verdict.value or "")}
    async with aclosing(recording.run(options.answer)) as items:
        async for item in items:
            yield item
