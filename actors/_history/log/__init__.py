"""A conversation as a log of messages. No I/O.

Every message takes the next *position* in its conversation's log, and keeps it for good. Everything
else is a view of that log: the window of messages that the model sees (`remembered.py`), and the
tree of branches (`outline.py`). A turn edits those views in a private draft (`draft.py`), which a
commit reduces to one small change to the conversation's state (`state.py`).
"""
