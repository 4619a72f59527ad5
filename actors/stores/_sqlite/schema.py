"""Format 1 of the SQLite file. docs/stores.md describes the columns."""

import apsw

from actors._errors import StoreError
from actors.stores._durable.database import FORMAT, check_format

_APPLICATION_ID = int.from_bytes(b"CvAc")

_TABLES = f"""
CREATE TABLE counters (conversations INTEGER NOT NULL, recency INTEGER NOT NULL) STRICT;
INSERT INTO counters VALUES (0, 0);

CREATE TABLE conversations (
    id BLOB PRIMARY KEY,
    owner BLOB NOT NULL,
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    deadline INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    recency INTEGER NOT NULL,
    version INTEGER NOT NULL DEFAULT 0,
    fence INTEGER NOT NULL DEFAULT 0,
    holder TEXT NOT NULL DEFAULT '',
    until INTEGER NOT NULL DEFAULT 0,
    hold TEXT NOT NULL DEFAULT '',
    line TEXT NOT NULL DEFAULT '',
    committed INTEGER NOT NULL DEFAULT 0,
    next_position INTEGER NOT NULL DEFAULT 0,
    remembered TEXT NOT NULL DEFAULT '[]',
    keys TEXT NOT NULL DEFAULT '',
    metadata BLOB NOT NULL
) STRICT;
CREATE INDEX conversations_by_owner ON conversations (owner);
CREATE INDEX conversations_by_expiry ON conversations (expires);

CREATE TABLE messages (
    conversation BLOB NOT NULL,
    position INTEGER NOT NULL,
    time INTEGER NOT NULL,
    origin INTEGER,
    body BLOB NOT NULL,
    UNIQUE (conversation, position)
) STRICT;

CREATE TRIGGER conversation_deleted AFTER DELETE ON conversations BEGIN
    DELETE FROM messages WHERE conversation = old.id;
    UPDATE counters SET conversations = conversations - 1;
END;

PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
"""


def is_new(db: apsw.Connection) -> bool:
    """Whether the file is empty. Raises if it is not, and is not one that we may open."""
    application, version, tables = db.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
        " FROM pragma_application_id, pragma_user_version"
    ).get
    if application == version == tables == 0:
        return True
    if application != _APPLICATION_ID:
        raise StoreError("the file is not a conversation-actors database: it is another program's")
    check_format(version)
    return False


def create_if_new(db: apsw.Connection) -> None:
    if is_new(db):
        db.execute(_TABLES)
