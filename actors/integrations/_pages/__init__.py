"""What the AI SDK and AG-UI routes share. It makes a reload show what the stream showed.

Both are made from the same events, by the same code. A stream gets them from the reply, and a
reload gets them back from the stored messages:

    answer --> recording.py --> the reply's events --.
                    |                                |--> visibility.py --> narrator.py --> chunks
                    v                                |
        messages and their notes --> notes.py -------'

The chunks are the AI SDK's, since an answer may yield those too. Each protocol is a thin writer
over them. `asking.py` and `deciding.py` turn a request into a reply, `response.py` streams it, and
`loading.py` serves a page that loads.
"""
