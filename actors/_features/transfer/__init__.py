"""`export` and `restore`."""
