"""Setting, replacing and cancelling timers."""

from tests.simulation.machine.loop import SECOND
from tests.simulation.model.timers import MICROSECOND, Timer


def some_timer(world, process):
    """A key, a delay, and the timer that they set if they are used at once. Keys are few."""
    chance, key = world.chance, world.chance.choice(["", "", "nudge"])
    if chance.random() < 0.25:
        return key, None, None
    delay = round(chance.random() * chance.choice([0, 0.05, 0.5, 1.5]) * SECOND)
    # Each reading moves the clock a little, so aim for the middle of a microsecond.
    now, own_time = world.loop.time_ns(), process.clock._wall()
    due = (own_time + delay) // MICROSECOND + 1
    delay = due * MICROSECOND + MICROSECOND // 2 - own_time
    return key, delay / SECOND, Timer(key, due, now + delay, now, process)


async def wake(call):
    key, after, timer = some_timer(call.world, call.process)

    def result(state):
        return [state.with_timers(state.timers.set_at_once(key, timer))]

    with call.intending("wake", result):
        await call.chats.wake(*call.names, after, key=key)
