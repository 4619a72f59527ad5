"""A small chat server that embeds a supervisor. Run it with `python -m actors.demo`."""
