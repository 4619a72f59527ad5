"""The inbox: a conversation's mailbox made durable, for messages that must not wait for a turn.

A post goes straight to the store, as a record. A turn *receives* posts into its draft, and they
leave the inbox in the commit that stores them, so each enters the history exactly once.

With `on_post`, every worker's dispatcher polls for inboxes that are due, and runs the handler in a
turn of its own. Each such *attempt* is written down before it begins, under the turn's lease. So a
worker that dies has still used one up, and leaves the conversation due for another.

While a tool call waits for a person, the handler runs for each new post but is not given it, since
a question would close the call. The next attempt finds nothing new, and puts the inbox on hold.
"""
