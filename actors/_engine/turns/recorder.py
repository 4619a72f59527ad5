"""The protocol for storing what a turn only showed to its readers, along with its messages."""

from collections.abc import Iterable
from typing import Literal, Protocol

Occasion = Literal["save", "finish", "interrupt"]


class Recorder(Protocol):
    """Sees a turn's events and commits. Pass one to `Turn.record`.

    Both methods are synchronous, since they are also called while a turn is being stopped.
    """

    def on_event(self, event: object) -> Iterable[object]:
        """Return what the readers get in place of this event, which was yielded or published."""

    def on_commit(self, occasion: Occasion) -> Iterable[object]:
        """The draft is about to be committed, and has the streamed text. The turn is still open,
        so this may `annotate` and `add`. Return any more events for the readers.

        If this raises, so does the save or the turn's exit. An interrupted turn logs the exception
        instead, and still commits.
        """
