"""Lets one worker at a time change a conversation, on any store. Start at `lease.py`."""
