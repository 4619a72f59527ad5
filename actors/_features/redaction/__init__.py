"""Erases one message from everywhere, and leaves a note in its place."""
