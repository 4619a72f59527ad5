"""Turns that run in the supervisor's tasks, and that any worker can follow. See `running.py`."""
