"""A ticket names one attempt to hold one conversation: `worker.serial.purpose.key`.

A store compares tickets and reads the worker's name. The rest is for other workers, who can tell
from the holder's ticket alone whether a turn is running, and whether it is their own original.
"""

from typing import Literal, NamedTuple

# A "write" is brief, and `stop` leaves it alone. `stop` turns a "turn" into "stopped".
Purpose = Literal["write", "turn", "stopped"]


class Ticket(NamedTuple):
    worker: str
    serial: str
    purpose: str
    key: str  # the digest of the idempotency key, or ""

    @staticmethod
    def parse(text: str) -> "Ticket":
        """Parse a ticket. The empty string, which means no holder, gives empty fields."""
        return Ticket(*[*text.split("."), "", "", ""][:4])

    @property
    def id(self) -> str:
        """The part of the ticket that a stop leaves unchanged. It is also a reply's id."""
        return f"{self.worker}.{self.serial}"

    def __str__(self) -> str:
        return ".".join(self)


def stopped(ticket: str) -> str:
    return str(Ticket.parse(ticket)._replace(purpose="stopped"))


def is_turn(ticket: str) -> bool:
    return Ticket.parse(ticket).purpose == "turn"
