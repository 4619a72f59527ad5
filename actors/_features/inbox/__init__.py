"""The inbox: a conversation's mailbox made durable, for messages that must not wait for a turn.

A post goes straight to the store, as a record. A turn *receives* posts into its draft, and they
leave the inbox in the commit that stores them, so each enters the history exactly once. A timer is
a record too, which is due at its time.

With `on_post`, every worker's dispatcher polls for records that are due, and runs the handler in a
turn of its own. Each such *attempt* is written down before it begins, under the turn's lease. So a
worker that dies has still used one up, and leaves the conversation due for another.

The dispatcher's search visits every record that is due, so a record that must wait may not stay
due. A timer that fires becomes a record with no due time. A post whose handler has failed is *set
aside*, which stores it again with no due time. The record that counts the attempts is due in their
place, at the next retry.

While a tool call waits for a person, the handler runs for each new post but does not receive the
post, since a question would close the call. Such a post is set aside too, and the commit that ends
the last wait leaves a `RELEASED` record, which is due at once.
"""
