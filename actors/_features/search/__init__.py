"""Finds an owner's messages by their words."""
