"""What befalls a whole worker, or the disk. `link.py` has what befalls a single call."""

TROUBLES = "freeze", "freeze", "freeze", "kill", "restart", "silence", "full disk"


def cause_trouble(world):
    chance, process = world.chance, world.chance.choice(world.serving)
    holders = [c.lease.process for c in world.oracle.present.values() if c.lease]
    if holders and holders[0] in world.serving and chance.random() < 0.7:  # where it hurts most
        process = holders[0]
    befall(world, process, chance.choice(TROUBLES))


def befall(world, process, trouble):
    if process not in world.serving:
        return
    if world.scenario.store == "memory":  # it lives and dies with its workers
        trouble = "restart"
    chance = world.chance
    seconds = chance.random() * world.scenario.lease * chance.choice([1, 2, 2, 3, 8])
    if trouble == "silence" and chance.random() < 0.2:
        seconds += 12  # longer than any call waits
    world.note(f"trouble: {trouble}", process, seconds)
    world.has_had_trouble |= world.scenario.store != "memory"

    if trouble == "freeze":
        process.freeze(seconds)
    elif trouble == "silence":
        process.silent_until = world.loop.time() + seconds
    elif trouble == "full disk":
        world.disk_full_until = world.loop.time() + seconds / 8
    elif trouble == "kill":
        process.kill()
        world.replace(process)
    else:
        process.shut_down()
        world.replace(process)
