"""A ledger of an inbox's handler: how often it has run, and what each run was for.

It never reads the engine's own count of attempts, so no slip in that count can excuse itself.
"""

from itertools import pairwise

from tests.simulation.scenario import POST_RETRIES


class Runs:
    def __init__(self, world, conversation):
        self._world, self._require, self._conversation = world, world.require, conversation
        self._failed = []  # the leases of the runs since a handler last had its last commit
        self._repeats = []  # those of them since the last that had anything new, and that one
        self._has_fired = False  # a timer, since the last run began

    def note_firing(self):
        self._has_fired = True

    def begin(self, lease):
        """A post or a timer brings one run, and then at most one for each of `post_retries`."""
        if lease is not self._conversation.lease:  # it was frozen, and others have gone on
            return
        if not self._repeats or self._has_news(self._repeats[-1]):
            self._repeats = []
        else:
            self._world.note("retry: ran again")
            if self._repeats[-1].process.is_dead:
                self._world.note("retry: after its worker died")
        counted = [each for each in self._repeats if not each.process.is_shutting_down()]
        self._require(len(counted) <= len(POST_RETRIES), "a handler was run too often")
        self._repeats.append(lease)
        self._failed.append(lease)
        self._has_fired = False

    def end(self, lease, commit):
        """After the last commit of a handler, or of the turn that gives up in its place."""
        state = self._conversation.states[-2]
        if commit == "unanswered posts":
            self._check_giving_up(state)
        elif lease.draft:
            unseen = [timer for timer in state.timers.woken if timer.key not in lease.woken]
            self._require(not unseen, "a timer was spent, and no handler was told of it")
            if state.timers.woken:
                self._world.note("timer: handled")
        self._failed, self._repeats = [], []

    def _has_news(self, previous):
        """Since the last run: a post, a timer that has fired, or the end of a wait."""
        states = self._conversation.states[previous.since :]
        if self._has_fired or len(states[-1].posts) > len(states[0].posts):
            return True
        return (True, False) in pairwise(bool(state.history.awaiting()) for state in states)

    def _check_giving_up(self, before):
        world, state = self._world, self._conversation.state
        if not world.has_had_trouble:  # or an attempt may have ended before its handler began
            self._require(len(self._failed) > len(POST_RETRIES), "it was given up too soon")
        posted = {text for post in state.posts for text in post.texts}
        saved = [text for lease in self._failed for text in lease.saved if text in posted]
        for text in [text for text in saved if text in state.history.stored()]:
            is_marked = state.notes.get(text, {}).get("unanswered")
            self._require(is_marked, "a post that was saved and given up has no mark", text)
            world.note("retry: gave up a saved post")
        if len(state.inbox) < len(before.inbox):
            world.note("retry: gave up a post")
        if before.timers.woken:
            world.note("retry: gave up a timer")
        if any(lease.process.is_dead for lease in self._failed):
            world.note("retry: gave up after a death")
