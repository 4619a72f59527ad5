"""`Supervisor.watch`. Start at `watches.py`; the store's part is in `stores/_watching.py`."""
