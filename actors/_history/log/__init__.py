"""A conversation as a log of messages. No I/O.

Every message takes the next *position* in its conversation's log, and keeps it for good. The rest
are views of that log: the window that is `remembered`, and the `outline` of its branches. A
`draft` edits those views in private, and comes to one small change to the conversation's `state`.
"""
