"""Deletion and expiry."""
