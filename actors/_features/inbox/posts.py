"""The inbox's kinds of record."""

from collections.abc import Iterable, Sequence

from actors._engine.records import json_in
from actors._history.log.posts import Post, packed
from actors._history.log.records import Record
from actors._history.message import Message, from_stored_form

# Its `seq` is its number. Its `due_at` is the time of posting, until it is set aside.
POST = "post"
POST_KEY = "post key"  # it has its post's number, and outlasts the post
RELEASED = "released"  # no call waits any more, so any posts that were set aside are due

# Its key is a digest, and its body the caller's key. Its `seq` is 0 if a turn has set it.
TIMER = "timer"
WOKEN = "woken"  # a timer that has fired, until a handler succeeds. Its `seq` was its time.

# While a handler has yet to succeed. Its key counts the attempts, its `seq` is the number of the
# last post that was tried, and it is due when the next attempt is.
ATTEMPTS = "attempts"
# Posts that an attempt has saved: as many messages as its key says, from the position `seq` on.
SAVED = "saved posts"
# Due before the conversation would expire with posts unanswered. Its key is one of these two.
EXPIRY = "expiry"
RETRYING, HELD = "retrying", "held"

# Until they expire, these hide a conversation from the search for posts, and from that for timers.
PAUSE, TIMER_PAUSE = "pause", "timer pause"

UNANSWERED = "unanswered"  # the key in the metadata of a post that was given up


def as_records(posts: Iterable[Sequence[Message]], now: int) -> list[Record]:
    """For a new conversation."""
    return [Record(POST, "", number, packed(post), now) for number, post in enumerate(posts, 1)]


def posts_in(records: Iterable[Record]) -> list[Post]:
    return [
        Post(record.seq, record.due_at or 0, [from_stored_form(each) for each in json_in(record)])
        for record in records
        if record.kind == POST
    ]
