"""Works out which branch a page is on, from the messages that it has posted.

Another tab may have edited or regenerated since the page loaded. An answer's id is a stored id, so
the page's last answer identifies its branch. A question's id is the same in all its versions, so
the versions are told apart by their text.
"""

from collections.abc import Sequence
from contextlib import aclosing, suppress

from actors import MessageUnavailable
from actors.integrations._pages.chat import Chat, Exchange
from actors.integrations._pages.questions import ui_parts
from actors.integrations._pages.request import Seen, text_in

_ANSWERS_TRIED = 3  # the page's last answers may never have been stored


async def last_answer(chat: Chat, seen: Sequence[Seen]) -> Exchange | None:
    """The exchange of the last answer on the page that is stored."""
    ids = dict.fromkeys(message.id for message in reversed(seen) if message.role == "assistant")
    for id in list(ids)[:_ANSWERS_TRIED]:
        with suppress(MessageUnavailable):
            exchange = await chat.around(id)
            if exchange.answer and exchange.answer.id == id:
                return exchange
    return None


async def find_question(
    chat: Chat, wanted: Seen, anchor: Exchange | None, *, follows_anchor: bool
) -> Exchange | None:
    """The stored question that the page has as `wanted`, somewhere after `anchor`.

    `follows_anchor` says that nothing lies between the two on the page.
    """
    anchor_id = anchor.answer.stored_id if anchor and anchor.answer else None
    end = await chat.end_of_branch(anchor_id) if anchor_id else None
    found = following = None
    async with aclosing(chat.exchanges(end)) as exchanges:
        async for exchange in exchanges:
            if exchange.answer and exchange.answer.stored_id == anchor_id:
                break
            following = exchange if exchange.question else following
            if exchange.question and exchange.question.id == wanted.id:
                found = exchange
                break
    if found and _says(found, wanted):
        return found

    nearest = found or following
    if nearest is None or nearest.question is None:
        return None
    for id in reversed(nearest.question.versions):
        if id != nearest.question.stored_id:
            other = await chat.around(id)
            if other.question and other.question.id == wanted.id:
                if _says(other, wanted):
                    return other
                found = found or other
    # `Supervisor.redact` erases the client's id, so a redacted question is recognised by its place.
    return found or (nearest if follows_anchor and nearest.question.is_redacted else None)


def _says(exchange: Exchange, wanted: Seen) -> bool:
    question = exchange.question
    return question is not None and text_in(ui_parts(question.first, "")) == wanted.text
