"""The supervisors' logger. The engine contains its own faults, and only its log tells of them."""

_BUGS = "AssertionError", "AttributeError", "IndexError", "KeyError", "RuntimeError", "TypeError"


class Log:
    def __init__(self, world):
        self._world = world

    def debug(self, event, **fields):
        pass

    info = debug

    def error(self, event, error=None, **fields):
        self._world.note(f"log: {event}", error)
        if event == "actor_crashed" or error in _BUGS:
            self._world.require(False, f"the engine logged {event} with {error}")
