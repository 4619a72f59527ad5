"""Puts messages in an inbox, and reads them."""

from functools import partial
from typing import Literal

from actors._engine.shared import Shared
from actors._errors import ConversationBusy, ConversationUnavailable, InvalidMessage
from actors._history.log.posts import Post, packed, unpacked
from actors._history.message import Message
from actors._leases.worker import despite_locks
from actors.stores._protocol import MOST_POSTED_BYTES, MOST_POSTS, Inbox, InboxRead, Posting


async def post(
    shared: Shared, owner: str, id: str, messages: tuple[Message, ...], key: str | None, stamp: int
) -> bool:
    body, settings = packed(messages), shared.settings
    if not messages:
        raise InvalidMessage("a post needs at least one message")
    if len(body) > MOST_POSTED_BYTES:
        raise InvalidMessage("a post is larger than 64 MiB")
    now = settings.clock._wall()
    posting = Posting(id, owner.encode(), now, stamp, settings.expiry_if_active(now), key, body)
    outcome = await despite_locks(partial(shared.store.post, posting))
    if outcome is None:
        raise ConversationUnavailable
    if observing := shared.observing:
        told: Literal["posted", "repeated", "full"]
        told = "posted" if outcome == "posted" else "repeated" if outcome == "repeated" else "full"
        observing.tell(lambda observer: observer.posted(told))
    if outcome == "too many":
        raise ConversationBusy(setting="the inbox's limit on posts", limit=MOST_POSTS)
    if outcome == "too large":
        raise ConversationBusy(setting="the inbox's limit on bytes", limit=MOST_POSTED_BYTES)
    return outcome == "posted"


async def read(shared: Shared, owner: str, id: str, after: int = 0) -> tuple[Inbox, list[Post]]:
    """The inbox, and its posts that are numbered above `after`, oldest first."""
    now = shared.settings.clock._wall()
    inbox = await shared.store.read_inbox(InboxRead(id, owner.encode(), now, after))
    if inbox is None:
        raise ConversationUnavailable
    rows = sorted(inbox.posts)
    return inbox, [Post(number, stamp, unpacked(body)) for number, stamp, body in rows]
