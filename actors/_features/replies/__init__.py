"""Replies: turns that run in the supervisor's own tasks, and that any worker can read along with.

The worker that runs a reply keeps its events in a `Feed`, which local readers share. It tells the
store that the reply has begun, and later how it ended, with all its events. In between it writes
nothing, unless another worker asks:

    running.py                      the store                       mirror.py
    answer -> Feed -> readers       notice   <--- "I am following"  readers <- Feed
               '---- new events --> events   ---- polled ------------------------'

`shelf.py` has what is stored. A reader is only an index into a feed, so it can neither slow
the reply nor hold a copy of it.
"""
