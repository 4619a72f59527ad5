"""A chat product on `ChatAPI`. Run it with `python -m actors.demo`, and read `server.py` first."""
