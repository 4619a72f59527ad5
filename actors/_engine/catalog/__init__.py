"""The calls that do not queue: creating, listing, reading transcripts, metadata and moving data."""
