"""How something that was only shown gets stored with the messages that it was shown among."""

from collections.abc import Iterable
from typing import Literal, Protocol

Occasion = Literal["save", "finish", "interrupt"]


class Recorder(Protocol):
    """Give one to `Turn.record`. Neither method may wait, since a stop calls them too."""

    def on_event(self, event: object) -> Iterable[object]:
        """Return what the readers get in place of this event, which was yielded or published."""

    def on_commit(self, occasion: Occasion) -> Iterable[object]:
        """The draft is about to be committed, and has the streamed text. The turn is still open,
        so this may `annotate` and `add`. Return any more events for the readers.

        If it raises, so does the save or the exit. An interrupted turn logs that, and commits.
        """
