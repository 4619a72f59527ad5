"""Changes the library's private constants, so that a test reaches a limit or a timeout quickly."""

# A store imports these when it first opens. If that happened during a test, they would copy a
# constant that the test had patched, and keep its value for every later test.
import actors.stores._postgres.database
import actors.stores._sqlite.database  # noqa: F401

CONSTANTS = {
    # Sizes and counts
    "batch_bytes": "stores._durable.database.BATCH_BYTES",
    "bulk_bytes": "stores._durable.backend.BATCH_BYTES",
    "cache_bytes": "_engine.conversations.cache.MOST_BYTES",
    "first_log_page": "_engine.catalog.reader._FIRST_PAGE",
    "handlers_at_once": "_features.inbox.dispatcher._MOST_HANDLERS",
    "inbox_bytes": "_features.inbox.inbox.MOST_POSTED_BYTES",
    "listing_scan_rows": "_engine.catalog.catalog._SCAN_ROWS",
    "log_page": "_engine.catalog.reader._PAGE",
    "most_stretches": "_history.log.dialogue.MOST_STRETCHES",
    "most_stored_bytes": "stores._durable.backend.MOST_BYTES",
    "restored_inbox_bytes": "_history.transfer.restore.MOST_POSTED_BYTES",
    "sqlite_log_bytes": "stores._sqlite.connection._LOG_BYTES",
    "summary_characters": "_features.summaries.folding.MOST_CHARACTERS",
    "summary_messages": "_features.summaries.folding.MOST_MESSAGES",
    "unread_changes": "_features.watch.changes.MOST_UNREAD",
    # Waits
    "commit_patience_seconds": "_leases.worker._COMMIT_PATIENCE_SECONDS",
    "key_check_seconds": "stores._durable.keyring._LOOK_EVERY_SECONDS",
    "last_commits_seconds": "_engine.conversations.roster._LAST_COMMITS_SECONDS",
    "last_words_seconds": "_features.replies.replies._LAST_WORDS_SECONDS",
    "lease_news_seconds": "_leases.heartbeat._NEWS_SECONDS",
    "least_retry_seconds": "_leases.worker._LEAST_RETRY_SECONDS",
    "lock_patience_seconds": "stores._protocol._LOCK_PATIENCE_SECONDS",
    "longest_commit_seconds": "_leases.worker._LONGEST_COMMIT_SECONDS",
    "ping_seconds": "integrations._event_stream._PING_SECONDS",
    "postgres_timeout_seconds": "stores._postgres.connections._TIMEOUT_SECONDS",
    "progress_seconds": "_cli.report._SECONDS_IN_A_LOG",
    "queue_patience_seconds": "stores._durable.lane.PATIENCE_SECONDS",
    "sealing_seconds": "stores._durable.backend._SEALING_SECONDS",
    "slow_failure_nanoseconds": "_engine.conversations.actor._SLOW_FAILURE",
    "sqlite_log_emptying_seconds": "stores._sqlite.connection._EMPTYING_SECONDS",
    "stop_seconds": "_engine.conversations.roster._STOP_SECONDS",
    "summarizer_seconds": "_features.summaries.summaries._LONGEST_SECONDS",
    "transfer_patience_seconds": "_features.handover.handovers._PATIENCE_SECONDS",
    "watch_patience_seconds": "_features.watch.audience._PATIENCE_SECONDS",
    "watch_pause_seconds": "_features.watch.watches._SHORTEST_PAUSE",
    "watch_poll_seconds": "_features.watch.watches._POLL_SECONDS",
}


def tune(monkeypatch, **values):
    """Sets constants until the test ends. It fails if the library no longer has one of them."""
    for name, value in values.items():
        monkeypatch.setattr(f"actors.{CONSTANTS[name]}", value)
