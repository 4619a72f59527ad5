"""Takes from the library every source of chance but the seed."""

import gc
import random
import secrets
import sys
import time
import uuid
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import SimpleNamespace

from actors._engine.timing.clock import Clock

# These wake or cancel tasks in the order of a set, which follows addresses or PYTHONHASHSEED.
_ITERATE_OVER_SETS = (
    "anyio._backends._asyncio",
    "actors._features.replies.feed",
    "actors._leases.worker",
)
_MISSING = object()


class OrderedSet(dict):
    def __init__(self, items=()):
        for item in items:
            self[item] = None

    update, add, remove = __init__, dict.setdefault, dict.__delitem__

    def discard(self, item):
        super().pop(item, None)

    def pop(self):
        return self.popitem()[0]

    def __and__(self, other):
        return OrderedSet(item for item in self if item in other)


class VirtualClock(Clock):
    """The real clock's logic, on a machine whose own time is out by `skew`."""

    def __init__(self, world, skew):
        self._world, self._skew, self._monotonic = world, skew, world.loop.time_ns

    def _wall(self):
        return super()._wall() + (self._skew if self._offset is None else 0)

    def _follow(self, store_time, staleness):
        super()._follow(store_time, staleness)
        self._world.require(
            -staleness - 9 <= self._offset <= 0, "a worker's time is not the store's"
        )
        self._world.lag = max(self._world.lag, -self._offset)


@contextmanager
def without_collections():
    """The engine keeps replies in a weak dictionary, so a collection's timing would show."""
    gc.disable()
    try:
        yield
    finally:
        gc.collect(0)  # all that the run made is still young
        gc.enable()


@contextmanager
def deterministic(loop, chance):
    def token(_):
        return f"{chance.getrandbits(48):012x}"

    stand_ins = {
        "time": SimpleNamespace(
            time_ns=loop.time_ns, monotonic_ns=loop.time_ns, monotonic=loop.time
        ),
        "random": chance,
        "secrets": SimpleNamespace(token_urlsafe=token, token_hex=token),
        "uuid4": lambda: uuid.UUID(int=chance.getrandbits(128), version=4),
        "set": OrderedSet,
    }
    try:
        for names, name, _ in _uses():
            names[name] = stand_ins[name]
        yield
    finally:
        for names, name, real in _uses():
            if real is _MISSING:
                del names[name]
            else:
                names[name] = real


@cache
def _uses():
    """Found rather than listed, so that a module that starts to tell the time is covered."""
    import_module("actors.stores._sqlite.database")
    real = {"time": time, "random": random, "secrets": secrets, "uuid4": uuid.uuid4}
    found = [(vars(import_module(name)), "set", _MISSING) for name in _ITERATE_OVER_SETS]
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith(("actors._", "actors.stores")):
            names = vars(module)
            found += [(names, name, real[name]) for name in real if names.get(name) is real[name]]
    return found
