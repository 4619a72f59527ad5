"""Counts the cases that each change has met, for `coverage.py`. It judges nothing."""


def note_cases(world, conversation, process, change):
    before, after = conversation.states[-2:]
    _note_rules_at_work(world, conversation, process, change)
    _note_timers(world, before.timers, after.timers, change)
    if change == "redact":
        if before.history.awaiting():
            world.note("redaction: closed a call")
        if before.history.summary and not after.history.summary:
            world.note("redaction: erased a summary")
        if conversation.replies:
            world.note("redaction: after a reply")
    if change == "transfer":
        if before.inbox or before.timers.pending:
            world.note("transferred: with posts or timers")
        if process.is_dead:
            world.note("transferred: by a worker that had died")
        if conversation.row.waiting:
            world.note("transferred: with others in line")


def _note_timers(world, before, after, change):
    keys = [timer.key for timer in after.pending]
    for timer in before.pending if change != "firing" else ():
        if timer not in after.pending:
            world.note(f"timer: {'replaced' if timer.key in keys else 'erased'} by {change}")
    if change == "firing":
        for timer in [timer for timer in after.woken if timer in before.pending]:
            world.note(f"timer: {'one from wake' if timer.number else 'one from a turn'} fired")
            if timer.process not in world.serving:
                world.note("timer: outlived its worker")


def _note_rules_at_work(world, conversation, process, change):
    if change in ("post", "metadata", "wake", "firing", "transfer"):
        return
    before, settings = conversation.states[-2].history, process.settings
    seen = before.seen_by(settings)
    if len(seen.window) != len(before.window):
        world.note(f"view: {'wider' if len(seen.window) > len(before.window) else 'narrower'}")
    if before.has_transcript and settings.keep_transcript is False:
        world.note("transcript: kept by a worker that would not")
    if seen.has_transcript and not before.has_transcript:
        world.note("transcript: turned on")
    after = conversation.state.history
    if bool(before.awaiting()) != bool(after.awaiting()):
        world.note(f"waiting: {'began' if after.awaiting() else 'ended'} with {change}")
    if before.awaiting() and not after.awaiting() and conversation.state.inbox:
        world.note("waiting: ended with posts held")
    if change == "summary" and seen.behind():
        world.note("summarizer: caught up")
