"""Gives a conversation to another owner. Only its own row names the owner, so nothing moves."""

from sqlite3 import Connection

from actors.stores._protocol import Handed, Handover
from actors.stores._sqlite.sql import AVAILABLE, rows
from actors.stores._sqlite.tables import watches
from actors.stores._sqlite.tables.catalog import is_full, is_name_taken

_FIND = f"SELECT {AVAILABLE}, holder, name, receipts FROM actors_conversations c WHERE id = :id"
# The new serial is above the mark of any earlier `delete_all` of the new owner's, so that does not
# erase it. The recency must be above the mark too, or the listing would skip it.
_MOVE = """
UPDATE actors_conversations SET owner = :to, holder = '', waiting = '', receipts = :receipts,
    version = version + 1, generation = generation + 1, name = coalesce(:name, name),
    updated = coalesce(:updated, updated), idle_timeout = coalesce(:idle_timeout, idle_timeout),
    expiry = min(deadline, coalesce(:expiry, expiry)), serial = :serial,
    recency = iif(
        :goes_first
        OR recency BETWEEN 0 AND (SELECT through FROM actors_erasures WHERE owner = :to),
        :serial, recency
    )
WHERE id = :id
"""
_RECOUNT = (
    "UPDATE actors_owner_counts SET conversations = conversations - 1 WHERE owner = :owner",
    "DELETE FROM actors_owner_counts WHERE owner = :owner AND conversations = 0",
    """INSERT INTO actors_owner_counts VALUES (:to, 1)
    ON CONFLICT DO UPDATE SET conversations = conversations + 1""",
)


def hand_over(db: Connection, handover: Handover) -> Handed:
    values = handover._asdict() | handover.arrival._asdict()
    found = rows(db, _FIND, **values)
    is_available, holder, name, receipts = found[0] if found else (False, "", None, None)
    if not is_available:
        return Handed("unavailable", receipts)
    if holder != handover.ticket:
        return Handed("fenced", receipts)
    if is_name_taken(db, handover.to, handover.arrival.name or name):
        return Handed("name", receipts)
    if is_full(db, handover.to, handover.max_per_owner):
        return Handed("max_per_owner", receipts)
    [(serial,)] = rows(db, "UPDATE actors_store SET recency = recency + 1 RETURNING recency")
    for sql in _MOVE, *_RECOUNT:
        rows(db, sql, **values, serial=serial)
    for owner in handover.owner, handover.to:
        watches.announce_to(db, owner, handover.id)
    return Handed("done", handover.receipts)
