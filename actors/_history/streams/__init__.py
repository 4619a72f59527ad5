"""Puts a model's streamed answer together again. It has no I/O, and imports no SDK.

Each provider's `Reader` tells what a page can be shown as the events come, and builds the messages
that are stored. One rule keeps the two alike: what was shown is kept, and a call is kept only once
it has been shown. So a reader holds a call back for as long as it may be half of one.

To add a provider, subclass `Reader` in a file of its own, and list it in `assembly.py`.
"""

from actors._history.streams.assembly import Assembly

__all__ = ["Assembly"]
