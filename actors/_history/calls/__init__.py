"""Tool calls that have no result yet, and those of them that wait for a person. No I/O.

A call is known by its place in the log, since providers reuse ids or give none. It goes through
these states, of which only WAITING and CLOSED are stored as such:

                    defer           a question, edit, regenerate, redact or restore
    added -> OPEN ---------> WAITING ----------------------------------------> CLOSED
              | ^               | |                                              |
              | '--- approve ---' '--- deny, output or error ---.                |
              |---------------------- add_result --------------> ANSWERED <------' "not run"
              '-- its turn ends --> ABANDONED, and the model is told that it may have run

An approved tool runs at most once, for two reasons. A decision is committed under the lease before
the turn's body runs, and that commit ends the wait, so no second decision finds the call waiting.
And OPEN exists only in the memory of one turn, so after a crash the call is ABANDONED for good.

A turn can also end a wait with `add_result`, though one for an approval only with an error.

A CLOSED call is answered at once if it is on the current branch. On any other it keeps that state
until its branch becomes current, since messages can be added only there.
"""
