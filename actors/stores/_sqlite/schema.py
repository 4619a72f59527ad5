"""Creates the file's tables, or migrates them, inside the caller's transaction.

The file may be the application's too. So the format is told from our own tables, and never from
`user_version` or `application_id`, which a `.dump` would not keep either.
"""

import sqlite3
from importlib.resources import files

from actors._errors import StoreError
from actors.stores._durable.database import FORMAT, check_format

_OLDEST_SQLITE = (3, 37)  # for STRICT tables
# The old tables to drop after a migration from each format. Any other may be the application's.
_COPIED = "actors_old counters erasures outlines inboxes posts post_keys"
_LEFT_OVER = {1: _COPIED, 2: f"{_COPIED} owner_counts workers notices replies events"}


def format_of(db: sqlite3.Connection) -> int:
    """The file's format, or 0 if it has none of our tables. Raises if we may not open it."""
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise StoreError(f"Python has SQLite {sqlite3.sqlite_version}, and 3.37 or later is needed")
    if _columns(db, "actors_store"):
        [(found,)] = db.execute("SELECT format FROM actors_store").fetchall()
        check_format(found)
        return int(found)
    columns = _columns(db, "conversations")
    if columns >= {"remembered", "next_position", "recency"}:
        return 2 if "receipts" in columns else 1
    return 0


def prepare(db: sqlite3.Connection) -> None:
    """The caller holds the write lock, so of many workers only the first finds anything to do."""
    found = format_of(db)
    if found == 0:
        _run(db, _script("schema.sql"))
    for old in range(found or FORMAT, FORMAT):
        _run(db, _script(f"from_format_{old}.sql").replace("{schema};", _script("schema.sql")))
    for table in _LEFT_OVER.get(found, "").split():
        db.execute(f"DROP TABLE {table}")
    db.execute("UPDATE actors_store SET recency = recency")  # a read-only file fails now, not later


def check_usable(db: sqlite3.Connection) -> None:
    format_of(db)
    db.execute("UPDATE actors_store SET recency = recency WHERE 0")


def _columns(db: sqlite3.Connection, table: str) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])}


def _script(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _run(db: sqlite3.Connection, script: str) -> None:
    # Not `executescript`, which commits first.
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            db.execute(statement)
            statement = ""
