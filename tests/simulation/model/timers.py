"""A conversation's timers: those that are set, and those that have fired and await a handler."""

from typing import NamedTuple

MICROSECOND = 1000


class Timer(NamedTuple):
    key: str
    due: int  # in microseconds, by the clock of the worker that set it
    asked_for: int  # the true time of the call plus its delay, in nanoseconds
    called_at: int
    process: object
    number: int = 0  # in the order in which calls to `chats.wake` arrived. A turn's has none.


class Timers(NamedTuple):
    """It never changes: each edit returns another."""

    pending: tuple = ()
    woken: tuple = ()
    arrived: tuple = ()  # all that `chats.wake` has ever set

    def contents(self):
        pending = {(timer.key, timer.due, "pending") for timer in self.pending}
        return pending | {(timer.key, timer.due, "woken") for timer in self.woken}

    def set(self, key, timer, by_handler=False):
        """None cancels it. A handler may yet fail, so it leaves the one that woke it."""
        pending = _without(self.pending, key) + ((timer,) if timer else ())
        woken = self.woken if by_handler else _without(self.woken, key)
        return self._replace(pending=pending, woken=woken)

    def set_at_once(self, key, timer):
        if timer is None:
            return self.set(key, None)
        timer = timer._replace(number=len(self.arrived) + 1)
        return self.set(key, timer)._replace(arrived=(*self.arrived, timer))

    def fired(self, timers):
        keys = [timer.key for timer in timers]
        woken = _without(self.woken, *keys) + tuple(timers)
        return self._replace(pending=_without(self.pending, *keys), woken=woken)

    def spent(self):
        return self._replace(woken=())

    def cleared(self, cutoff, by_handler):
        """Only those that `chats.wake` set after that number stay."""
        pending = tuple(timer for timer in self.pending if timer.number > cutoff)
        woken = tuple(timer for timer in self.woken if by_handler or timer.number > cutoff)
        return self._replace(pending=pending, woken=woken)


def _without(timers, *keys):
    return tuple(timer for timer in timers if timer.key not in keys)
