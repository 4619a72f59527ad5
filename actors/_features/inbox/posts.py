"""The inbox's kinds of record."""

from collections.abc import Iterable, Sequence

from actors._engine.records import json_in
from actors._history.log.posts import Post, packed
from actors._history.log.records import Record
from actors._history.message import Message, from_stored_form

POST = "post"  # its `seq` is its number, and its `due_at` the time of posting
POST_KEY = "post key"  # it has its post's number, and outlasts the post
# While a handler has yet to succeed. Its key counts the attempts, and its `seq` is the number of
# the last post that was tried. It is always due, since the posts themselves may have been saved.
ATTEMPTS = "attempts"
PAUSE = "pause"  # until it expires, no worker starts a handler
# While a tool call waits, posts stay in the inbox. Its `seq` is the last that a handler ran for.
SEEN = "seen"
# The key of a pause that never expires, on an inbox whose posts have all been seen. A new post
# erases it, and so does the commit after which no call waits.
HELD = "held"


def as_records(posts: Iterable[Sequence[Message]], now: int) -> list[Record]:
    """For a new conversation."""
    return [Record(POST, "", number, packed(post), now) for number, post in enumerate(posts, 1)]


def posts_in(records: Iterable[Record]) -> list[Post]:
    return [
        Post(record.seq, record.due_at or 0, [from_stored_form(each) for each in json_in(record)])
        for record in records
        if record.kind == POST
    ]
