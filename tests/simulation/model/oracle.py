"""Looks at the store after every transaction, and demands a reason for whatever has changed.

Callers say what they mean to do before they try it. The store decides only the order. Each change
must be one of those intents, from the process that made it, applied whole to the model's latest
state. So the model has the one true sequence of states, and `workload/` checks against it what
each caller is told.
"""

from itertools import takewhile

from actors import DEFAULT
from actors._leases.tickets import Ticket
from tests.simulation.model.cases import note_cases
from tests.simulation.model.conversation import Conversation
from tests.simulation.model.history import History
from tests.simulation.model.lease import Lease
from tests.simulation.model.state import State
from tests.simulation.scenario import MAX_CONVERSATIONS, MAX_PER_OWNER, POST_RETRIES

SECOND = 10**9

_NO_ACTIVITY = None, "metadata", "summary", "wake", "firing", "redact", "transfer"


class Oracle:
    def __init__(self, world):
        self.conversations = {}  # removed ones too
        self.present = {}
        self.creations = []  # the owner, name and metadata of each that has been asked for
        self.deletions = []  # the process, owner and id, or None for all, of each
        self._world, self._require = world, world.require

    def observe(self, process):
        rows = self._world.database.rows()
        for id in [id for id in self.present if id not in rows]:
            self._removed(self.present.pop(id), process)
        for id, row in rows.items():
            if id not in self.present:
                self._created(id, row, process)
            elif row != self.present[id].row:
                self._changed(self.present[id], row, process)
                self._follow_lease(self.present[id], process)
                self._follow_line(self.present[id], process)

    def _created(self, id, row, process):
        contents = self._world.database.contents(id, {}).contents
        scenario, chosen = self._world.scenario, process.settings.keep_transcript
        has_transcript = scenario.store != "memory" if chosen is DEFAULT else chosen
        state = State(contents.owner, History(process.settings, has_transcript), contents.metadata)
        self._require(contents == state.contents(), "it was not created as its worker is set")
        new = Conversation(self._world, id, row, state)
        new.idle_timeout = _idle_timeout(new, process)
        self._world.note("change: create", new)
        asked = new.owner, new.name, contents.metadata
        if self._require(asked in self.creations, "nobody asked for it, or it was made twice"):
            self.creations.remove(asked)
        self._require(id not in self.conversations, "a removed conversation came back")
        self._require(len(self.present) < MAX_CONVERSATIONS, "the cap was passed")
        self._check_its_owner_had_room(new)
        self.conversations[id] = self.present[id] = new

    def _check_its_owner_had_room(self, new):
        owned = [c for c in self.present.values() if c.owner == new.owner and c is not new]
        self._require(len(owned) < MAX_PER_OWNER, "an owner's cap was passed")
        self._require(new.name not in [c.name for c in owned if c.name], "a name is used twice")

    def _removed(self, conversation, process):
        conversation.is_removed, row, owner = True, conversation.row, conversation.owner
        if any((process, owner, id) in self.deletions for id in (conversation.id, None)):
            self._world.note("change: delete", conversation)
            return
        self._world.note("change: purge", conversation)
        is_spared = self._world.database.is_alive(Ticket.parse(row.holder).worker)
        due = row.deadline if is_spared else row.expiry
        self._require(due <= self._world.loop.time_ns(), "it was removed before its time")

    def _changed(self, conversation, row, process):
        before, name = conversation.row, None
        if (row.version, row.counters) != (before.version, before.counters):
            contents, ids, texts = self._world.database.contents(conversation.id, conversation.ids)
            since = len(conversation.states) - 1
            if row.version != before.version:
                name = self._committed(conversation, row, contents, process)
                if conversation.lost_its_replies_since(since):
                    kept = self._world.database.replies(conversation.id)
                    self._require(kept <= {Ticket.parse(before.holder).id}, f"{name} left a reply")
            elif len(contents.inbox) > len(conversation.state.inbox):
                name = self._posted(conversation, contents)
            elif marked := _marked_unanswered(conversation, contents):
                conversation.states.append(marked)
            elif fired := _newly_fired(conversation, contents):
                name = self._fired(conversation, fired, contents, process)
            elif contents != conversation.state.contents():
                name = self._explain(conversation, contents, process, ("metadata", "wake"))
            if name == "transfer":
                self._check_its_owner_had_room(conversation)
            left = texts & conversation.state.secrets
            self._require(not left, "redacted text is still stored", left)
            if name:
                note_cases(self._world, conversation, process, name)
                self._world.note(f"change: {name}", conversation, contents.window)
            self._check_ids(conversation, ids)
            self._follow_waits(conversation)
        self._require(row.owner.decode() == conversation.owner, "its owner changed unasked")
        self._check_expiry(conversation, row, name, process)
        conversation.row = row
        conversation.rows.append(row)

    def _follow_lease(self, conversation, process):
        ticket, leases = Ticket.parse(conversation.row.holder), conversation.leases
        before = conversation.lease
        if before and before is not leases.get(ticket.id) and before.process is not process:
            self._world.note("lease: taken over", conversation, process)
            self._require(self._world.has_had_trouble, "a healthy worker's lease was taken")
        if not ticket.worker:
            conversation.lease = None
            return
        if ticket.id not in leases or leases[ticket.id] is not conversation.lease:
            self._require(ticket.id not in leases, "a ticket was used twice")
            now = self._world.loop.time_ns()
            conversation.lease = leases[ticket.id] = Lease(conversation, process, now)
            self._world.note("lease: granted", conversation, process, ticket.id)
        conversation.lease.is_turn = ticket.purpose != "write"
        conversation.lease.is_stopped = ticket.purpose == "stopped"

    def _follow_line(self, conversation, process):
        before, row, world = conversation.line, conversation.row, self._world
        line = conversation.line = {t: before.get(t, process) for t in row.waiting.split()}
        if row.holder and row.holder != conversation.rows[-2].holder:
            ahead = takewhile(lambda ticket: ticket != row.holder, before)
            is_fair = conversation.lease.is_stopped or line.keys().isdisjoint(ahead)
            self._require(is_fair, "a claim jumped the line")
        if row.owner != conversation.rows[-2].owner:  # all who waited did so for the old owner
            return
        for ticket, waiter in before.items():
            if ticket not in line and waiter is not process and waiter in world.serving:
                self._require(world.has_had_trouble, "a healthy worker was put out of the line")

    def _committed(self, conversation, row, contents, process):
        holder, lease = Ticket.parse(conversation.row.holder).id, conversation.lease
        if not self._require(lease and lease.process is process, "a commit without the lease"):
            return None
        if not lease.is_turn:
            kinds = "add", "clear", "switch", "summary", "redact", "transfer"
            kept_its_expiry = row.expiry == conversation.row.expiry
            return self._explain(conversation, contents, process, kinds, kept_its_expiry)
        still_holds = Ticket.parse(row.holder).id == holder
        for click, draft, state in lease.decisions(conversation.state) if still_holds else ():
            if state.contents() == contents:
                conversation.states.append(state)
                lease.committed_decisions(click, draft)
                return "decisions"
        possible = list(lease.commits(conversation.state, still_holds))
        for name, draft, state in possible:
            if state.contents() == contents:
                conversation.states.append(state)
                lease.committed(name, draft)
                if lease.ends_an_attempt(name):
                    conversation.runs.end(lease, name)
                return name
        expected = [(name, state.contents()) for name, _, state in possible]
        self._require(False, "a turn stored what it should not", contents, *expected)
        return None

    def _explain(self, conversation, contents, process, kinds, kept_its_expiry=False):
        matches, results, expected = [], {}, []
        for intent in conversation.intents:
            if intent.process is process and intent.name in kinds:
                states = intent.results(conversation.state)
                expected += [(intent.name, state.contents()) for state in states]
                for state in [state for state in states if state.contents() == contents][:1]:
                    matches.append(intent)
                    intent.explains.append(matches)
                    results[intent.name] = state
        if not self._require(matches, "no call explains a change", contents, *expected):
            return None
        if len(matches) == 1:
            conversation.intents.remove(matches[0])  # it must not happen again
        # A second redaction and a needless switch leave the same contents, but only the switch
        # puts off the expiry.
        names = [intent.name for intent in reversed(matches)]
        name = next((n for n in names if (n in _NO_ACTIVITY) == kept_its_expiry), names[0])
        conversation.states.append(results[name])
        return name

    def _posted(self, conversation, contents):
        for texts in contents.inbox[len(conversation.state.inbox) :]:
            post = conversation.posts.pop(texts, None)
            if self._require(post, "a post arrived twice, or after it was refused"):
                self._require(post.key not in conversation.state.post_keys, "a post's key repeats")
                self._require(post.owner == conversation.owner, "a stranger's post arrived")
                conversation.states.append(conversation.state.posted(post))
        self._require(contents == conversation.state.contents(), "a post changed something else")
        return "post"

    def _fired(self, conversation, timers, contents, process):
        lease, state, now = conversation.lease, conversation.state, self._world.loop.time_ns()
        self._require(lease and lease.process is process, "a timer was fired without the lease")
        for timer in timers:
            self._require(timer.asked_for - self._world.lag <= now, "a timer fired early", timer)
        conversation.states.append(state.with_timers(state.timers.fired(timers)))
        self._require(contents == conversation.state.contents(), "firing changed something else")
        conversation.runs.note_firing()
        return "firing"

    def _check_ids(self, conversation, ids):
        for text, id in ids.items():
            if text not in conversation.ids:
                self._require(id not in conversation.ids.values(), "a message's id was reused")
            self._require(conversation.ids.setdefault(text, id) == id, "a message's id changed")

    def _follow_waits(self, conversation):
        waited = conversation.waited
        waited.update(conversation.state.history.shown_waits())
        is_unique = len({wait.id for wait in waited.values()}) == len(waited)
        self._require(is_unique, "two calls have waited under one id", waited)

    def _check_expiry(self, conversation, row, change, process):
        before = conversation.row
        self._require(row.expiry <= row.deadline == before.deadline, "its lifetime was extended")
        if change in (None, "firing") and row.attempts and row.expiry > before.expiry:
            return  # posts that are being retried keep it alive
        if change in _NO_ACTIVITY:
            self._require(row.expiry == before.expiry, "its expiry moved with no activity")
            return
        if change == "post":  # which only ever puts it off
            began, floor = conversation.state.inbox[-1].called_at, before.expiry
            idle_timeout = _idle_timeout(conversation, process)
        else:
            began, floor = conversation.lease.granted_at, 0
            idle_timeout = _idle_timeout(conversation.lease, process)
        conversation.idle_timeout = idle_timeout
        idle = round(idle_timeout * SECOND) if idle_timeout else row.deadline
        earliest, latest = began - self._world.lag + idle, self._world.loop.time_ns() + idle
        self._require(
            row.expiry >= max(floor, min(row.deadline, earliest)), "it was not kept alive"
        )
        self._require(row.expiry <= max(floor, latest), "its expiry was put off too far")


def _newly_fired(conversation, contents):
    pending = conversation.state.timers.pending
    return [timer for timer in pending if (timer.key, timer.due, "woken") in contents.timers]


def _marked_unanswered(conversation, contents):
    """The next state, if an inbox that is being given up has marked a post that was saved."""
    state = conversation.state
    if conversation.row.attempts <= len(POST_RETRIES) + 1 or contents == state.contents():
        return None
    posted = [text for post in state.posts for text in post.texts]
    states = (state.updated({"unanswered": True}, text) for text in posted)
    return next((each for each in states if each.contents() == contents), None)


def _idle_timeout(recorded, process):
    given = process.settings.idle_timeout
    return recorded.idle_timeout if given is DEFAULT else given
