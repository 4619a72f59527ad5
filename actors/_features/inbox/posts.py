"""The inbox's kinds of record."""

from collections.abc import Iterable, Sequence

from actors._engine.records import json_in
from actors._history.log.posts import Post, packed
from actors._history.log.records import Record
from actors._history.message import Message, from_stored_form

# A post's `seq` is its number. Its `due_at` is the time of posting, until it is set aside.
POST = "post"
POST_KEY = "post key"  # an idempotency key, which has its post's number and outlasts the post
RELEASED = "released"  # no call waits any more, so any posts that were set aside are due

# A timer's key is a digest, and its body is the caller's key. Its `seq` is 0 if a turn set it.
TIMER = "timer"
# A timer that has fired, kept until a handler succeeds. It has the timer's key and `seq`, and its
# body also says when it was due.
WOKEN = "woken"

# This record exists until a handler succeeds. Its key counts the attempts, its `seq` is the number
# of the last post that was tried, and it is due when the next attempt is.
ATTEMPTS = "attempts"
# Marks posts that an attempt has saved. Its `seq` is the first position, and its key the count.
SAVED = "saved posts"
# This record is due just before the conversation would expire with posts unanswered. Its key is
# `RETRYING` or `HELD`.
EXPIRY = "expiry"
RETRYING, HELD = "retrying", "held"

# Until it expires, a `PAUSE` hides a conversation from the search for posts, and a `TIMER_PAUSE`
# from the search for timers.
PAUSE, TIMER_PAUSE = "pause", "timer pause"

UNANSWERED = "unanswered"  # the key in the metadata of a post that was given up


def as_records(posts: Iterable[Sequence[Message]], now: int) -> list[Record]:
    """The records that hold a new conversation's posts."""
    return [Record(POST, "", number, packed(post), now) for number, post in enumerate(posts, 1)]


def posts_in(records: Iterable[Record]) -> list[Post]:
    return [
        Post(record.seq, record.due_at or 0, [from_stored_form(each) for each in json_in(record)])
        for record in records
        if record.kind == POST
    ]
