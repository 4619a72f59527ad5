"""The commands of `python -m actors`. `main.py` is the way in.

They work on rows, through `stores/_durable/admin.py`, and run no supervisor. So they sweep nothing,
count as no worker, and those that only read need no right to write.
"""
