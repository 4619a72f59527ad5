"""Watches whether SQLite's checkpoints are made under the write lock."""

import sqlite3
from contextlib import closing


def watch_checkpoints(monkeypatch, path, statement):
    """A list that gains "locked" or "another could write" whenever that statement is run."""

    def trace(sql):
        if statement in sql:
            with closing(connect(path, timeout=0)) as other:
                try:
                    other.execute("BEGIN IMMEDIATE")
                    checkpoints.append("another could write")
                except sqlite3.OperationalError:
                    checkpoints.append("locked")

    def traced(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_trace_callback(trace)
        return db

    checkpoints, connect = [], sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", traced)
    return checkpoints
