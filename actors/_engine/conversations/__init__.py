"""One actor for each conversation in use, with its mailbox, and the roster of them all."""
