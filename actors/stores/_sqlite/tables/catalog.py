"""Creates and lists conversations, and writes metadata."""

from contextlib import closing
from sqlite3 import Connection

from actors.stores._durable.database import LARGE_BYTES, Write
from actors.stores._protocol import Listed, Listing, MetadataWrite, New, Refusal
from actors.stores._sqlite import bulk
from actors.stores._sqlite.sql import ALIVE, AVAILABLE, AWAITS_ERASURE, VISIBLE, id_of, query, rows
from actors.stores._sqlite.tables import watches
from actors.stores._sqlite.tables.exchange import save

_INSERT = """
INSERT INTO actors_conversations (id, owner, name, created, deadline, numbered, generation, serial)
VALUES (:id, :owner, :name, :created, :deadline, :numbered, :generation, :serial)
"""
_NAMED = "actors_conversations AS c WHERE owner = :owner AND name = :name"
_LIST = f"""
SELECT id, name, created, updated, expiry, recency, iif({ALIVE}, holder, ''), metadata_version,
    metadata, details
FROM actors_conversations c WHERE {{which}} AND {VISIBLE}
"""
_LIST_ONE = _LIST.format(which="id = :id AND +owner = :owner AND +recency < :before")
_LIST_NAMED = _LIST.format(which="owner = :owner AND name = :name AND +recency < :before")
_LIST_BELOW = _LIST.format(which="owner = :owner AND recency < :before")
# The lower bound skips the rows that await erasure. Backdated rows are listed separately.
_LIST_PAGE = f"""{_LIST_BELOW}
AND recency > coalesce((SELECT through FROM actors_erasures WHERE owner = :owner), -1)
ORDER BY recency DESC LIMIT :limit
"""
_LIST_BACKDATED = f"{_LIST_BELOW} ORDER BY recency DESC LIMIT :limit"


def create(db: Connection, news: list[New[Write]]) -> list[Refusal | None]:
    [(recency,)] = rows(db, "SELECT recency FROM actors_store")
    refusals: list[Refusal | None] = []
    created: list[tuple[tuple[bytearray, str, str], Write]] = []
    for new in news:
        refusals.append(_refusal(db, new))
        if refusals[-1] is None:
            rows(db, _INSERT, **new._asdict(), serial=recency + 1)
            db.execute("UPDATE actors_store SET conversations = conversations + 1")
            created.append(((bulk.key(new.id), "", ""), new.write))
    size = sum(len(body) for _, write in created for *_, body, _ in write.inserted)
    save(db, created, large=size > LARGE_BYTES)
    watches.announce(db, [key for (key, _, _), _ in created])
    return refusals


def _refusal(db: Connection, new: New[Write]) -> Refusal | None:
    if is_name_taken(db, new.owner, new.name):
        return "name"
    if is_full(db, new.owner, new.max_per_owner):
        return "max_per_owner"
    sql = "SELECT 1 FROM actors_store WHERE conversations >= :most"
    if new.max_conversations and rows(db, sql, most=new.max_conversations):
        return "max_conversations"
    return None


def is_name_taken(db: Connection, owner: bytes, name: bytes | None) -> bool:
    """Whether the name is in use. A conversation of that name that awaits erasure is erased now."""
    if name is None:
        return False
    rows(db, f"DELETE FROM {_NAMED} AND {AWAITS_ERASURE}", owner=owner, name=name)
    return bool(rows(db, f"SELECT 1 FROM {_NAMED}", owner=owner, name=name))


def is_full(db: Connection, owner: bytes, most: int | None) -> bool:
    sql = "SELECT 1 FROM actors_owner_counts WHERE owner = :owner AND conversations >= :most"
    return most is not None and bool(rows(db, sql, owner=owner, most=most))


def listed(db: Connection, listing: Listing) -> list[Listed]:
    if listing.id or listing.name:
        sql = _LIST_ONE if listing.id else _LIST_NAMED
        return [Listed(id_of(id), *rest) for id, *rest in rows(db, sql, **listing._asdict())]
    found: list[Listed] = []
    size = 0
    for sql, before in (_LIST_PAGE, listing.before), (_LIST_BACKDATED, min(0, listing.before)):
        with closing(query(db, sql, **listing._replace(before=before)._asdict())) as cursor:
            for id, *rest in cursor:
                found.append(Listed(id_of(id), *rest))
                size += len(found[-1].metadata or b"")
                if len(found) == listing.limit or size >= listing.most_bytes:
                    return found
    return found


def write_metadata(db: Connection, write: MetadataWrite) -> bool:
    if is_written := _write_metadata(db, write):
        watches.announce_to(db, write.owner, write.id)
    return is_written


def _write_metadata(db: Connection, write: MetadataWrite) -> bool:
    values = write._asdict()
    if write.position is None:
        sql = f"""
            UPDATE actors_conversations AS c
            SET metadata = :metadata, metadata_version = :version + 1
            WHERE {AVAILABLE} AND metadata_version = :version RETURNING 1
        """
        return bool(rows(db, sql, **values))
    sql = f"""
        UPDATE actors_conversations AS c SET generation = :version + 1
        WHERE {AVAILABLE} AND generation = :version RETURNING 1
    """
    if not rows(db, sql, **values):
        return False
    sql = """
        UPDATE actors_messages SET metadata = :metadata
        WHERE conversation = :id AND position = :position RETURNING 1
    """
    return bool(rows(db, sql, **values))
