"""Creates the file's tables, or migrates them, inside the caller's transaction."""

import sqlite3
from importlib.resources import files

from actors._errors import StoreError
from actors.stores._durable.database import FORMAT, check_format

_APPLICATION_ID = int.from_bytes(b"CvAc")
_OLDEST_SQLITE = (3, 37)  # for STRICT tables


def format_of(db: sqlite3.Connection) -> int:
    """0 for an empty file. Raises if it is not one that we may open."""
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise StoreError(f"Python has SQLite {sqlite3.sqlite_version}, and 3.37 or later is needed")
    [(application, version, tables)] = db.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchall()
    if application == version == tables == 0:
        return 0
    if application != _APPLICATION_ID:
        raise StoreError("the file is not a conversation-actors database: it is another program's")
    check_format(version)
    return int(version)


def prepare(db: sqlite3.Connection) -> None:
    """The caller holds the write lock, so of many workers only the first finds anything to do."""
    found = format_of(db)
    if found < FORMAT:
        schema = _script("schema.sql")
        _run(db, _script("from_format_1.sql").replace("{schema};", schema) if found else schema)
        db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {FORMAT}")
    db.execute("UPDATE counters SET recency = recency")  # a read-only file fails now, not later


def check_usable(db: sqlite3.Connection) -> None:
    format_of(db)
    db.execute("UPDATE counters SET recency = recency WHERE 0")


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
