"""A turn: its state machine, and what the caller sees of it. Start at `state.py`."""
