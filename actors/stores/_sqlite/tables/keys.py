"""The headers of the keys that data is under. `_durable/keyring.py` has the rules."""

from sqlite3 import Connection

from actors._errors import EncryptionKeyMissing
from actors.stores._durable.cipher import PLAIN


def note(db: Connection, header: bytes) -> None:
    """Record the key that a write uses, and refuse a plain write to an encrypted store."""
    sql = "SELECT total(header = ?), total(header <> x'') FROM actors_keys"
    [(is_listed, is_encrypted)] = db.execute(sql, [header]).fetchall()
    if header == PLAIN and is_encrypted:
        raise EncryptionKeyMissing
    if not is_listed:
        db.execute("INSERT INTO actors_keys VALUES (?)", [header])
