"""Whether a stored message has a query's words, and what to show of it. No I/O."""
