"""The page of limits states the figures that the source enforces.

It imports private constants, since they are what it compares the page with.
"""

import pytest

from actors._cli import files
from actors._durations import SECOND
from actors._engine import names
from actors._engine.catalog import pages
from actors._engine.conversations import roster
from actors._features.erasure import sweeper
from actors._features.inbox import dispatcher
from actors._features.replies import events, mirror, storage
from actors._features.summaries import folding, summaries
from actors._features.watch import changes, watches
from actors._history import jsontext
from actors._history.calls import deferrals
from actors._history.log import dialogue, instructions, posts, timers
from actors._history.search import query
from actors._leases import worker
from actors.integrations._pages import request
from actors.integrations.ai_sdk import _loading
from actors.integrations.web import _call, _messages, _sidebar
from actors.stores._durable import backend
from actors.stores._postgres import connections
from tests.support.examples import ROOT


def mib(size):
    return f"{size / 2**20:g} MiB"


FIGURES = {
    "A message,": f"{mib(jsontext.MAX_BYTES)}, and {jsontext.MAX_DEPTH} levels",
    "A commit,": f"{backend.MOST_BYTES / 10**9:g} GB",
    "The text of one": mib(jsontext.MAX_BYTES),
    "A reply's events": f"{mib(events.MOST_BYTES)}, counting {events.BYTES_AN_EVENT} bytes",
    "A search": f"{query.LONGEST_QUERY:,} characters",
    "An inbox": f"{posts.MOST_POSTS:,} posts, and {mib(posts.MOST_POSTED_BYTES)}",
    "A page of": f"{pages.MOST_ITEMS:,} items, and {mib(pages.MOST_BYTES)}",
    "A page from": f"{_call._LONGEST_PAGE} items, and about {mib(_messages._MOST_BYTES)}",
    "A line for": mib(files.LONGEST_LINE),
    "A post": f"{posts.MOST_IN_A_POST:,} messages, and {mib(posts.MOST_POSTED_BYTES)}",
    "A turn's or a post's key": f"{names.LONGEST_KEY:,} characters",
    "System messages": f"{instructions.MOST_IN_FORCE:,} in force",
    "A request from": mib(request._MOST_BYTES),
    "A message's id": f"{request._LONGEST_ID} characters",
    "The reason that": f"{request._LONGEST_REASON:,} characters",
    "The `limit` of": f"{_loading._LONGEST_PAGE:,} |",
    "A body for": f"{_call._MOST_BYTES // 2**10} KiB",
    "A title and": f"{_sidebar._LONGEST_TITLE} and {_messages._LONGEST_COMMENT:,} characters",
    "A timer's key": f"{timers._LONGEST_KEY} characters",
    "A conversation's timers": f"{timers.MOST_TIMERS}.",
    "Separate stretches": f"{dialogue.MOST_STRETCHES} |",
    "What a summarizer": f"{folding.MOST_MESSAGES} messages, and {folding.MOST_CHARACTERS:,} char",
    "Tool calls": f"{deferrals.MOST_DEFERRALS} |",
    "Inbox handlers": f"{dispatcher._MOST_HANDLERS:,} |",
    "Summaries": f"{summaries._AT_ONCE} |",
    "Conversations with a change": f"{changes.MOST_UNREAD:,} |",
    "Changes are kept": f"About {watches.LASTS / SECOND / 60:g} minutes",
    "An ended reply": f"{storage.KEPT_FOR / SECOND / 60:g} minutes",
    "`stop`": f"{roster._STOP_SECONDS} seconds",
    "A summarizer": f"{summaries._LONGEST_SECONDS / 60:g} minutes",
    "A PostgreSQL statement": f"{connections._TIMEOUT_SECONDS} seconds",
    "A commit that cannot": f"{worker._COMMIT_PATIENCE_SECONDS} seconds",
    "A follower": f"{mirror._OUTAGE_SECONDS} seconds",
    "An expired": f"{sweeper._AT_LEAST_EVERY / SECOND:g} seconds",
}


@pytest.mark.parametrize("subject", FIGURES)
def test_each_limit_in_the_manual_is_the_figure_in_the_source(subject):
    lines = (ROOT / "docs/reference/limits.md").read_text(encoding="utf-8").splitlines()
    [row] = [line for line in lines if line.startswith(f"| {subject}")]
    assert f"| {FIGURES[subject]}" in row
