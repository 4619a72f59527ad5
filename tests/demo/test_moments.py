"""A page that loads at any moment of a reply shows each message once.

Loading takes three steps: follow the reply, read the transcript, and read the events. Each case
says how far the reply has got at each step. Gates hold both sides still, so nothing is timed.
"""

import pytest
from playwright.sync_api import expect

from tests.demo.gated import Gate
from tests.demo.tab import Tab
from tests.demo.test_server import Visitor
from tests.support import eventually
from tests.support.server import serving

pytestmark = pytest.mark.thorough

UNSTARTED, UNSAVED, SAVED, COMMITTED = range(4)
MOMENTS = [
    (UNSTARTED, SAVED, SAVED),
    (UNSAVED, UNSAVED, UNSAVED),
    (UNSAVED, SAVED, COMMITTED),
    (SAVED, SAVED, SAVED),
    (SAVED, COMMITTED, COMMITTED),
]
# Notes every state that the log passes through, however briefly.
WATCH = """
window.states = [];
new MutationObserver(() => {
  states.push([...document.querySelectorAll(".text")].map((node) => node.textContent));
}).observe(document, { childList: true, subtree: true });
"""


@pytest.fixture(scope="module")
def second_worker(site, endpoint):
    """On a port of its own, so that a test can choose which worker the page talks to."""
    with serving(["tests.demo.gated", "--model", "m"], site.folder, endpoint.environment) as server:
        yield server


class SteppedReply:
    """A reply in a conversation of two turns, which goes only as far as it is told."""

    def __init__(self, visitor, script, save_gate, action):
        self._visitor, self._script, self._save_gate = visitor, script, save_gate
        self._stage = UNSTARTED
        self.cid = visitor.begin()
        script.may_go_on.set()
        visitor.ask(self.cid, "one")
        visitor.ask(self.cid, "hold two")
        script.may_go_on.clear()
        script.requests.clear()
        *_, question, answer = visitor.get(f"{self.cid}/view").json()["messages"]
        self.before = visitor.said(self.cid)
        new_turn = ["hold new", "You said: hold new"]
        self._body, self.after = {
            "send": ({"text": "hold new"}, self.before + new_turn),
            "edit": (
                {"text": "hold new", "instead_of": question["id"]},
                self.before[:2] + new_turn,
            ),
            "regenerate": ({"instead_of": answer["id"]}, self.before),
        }[action]

    def advance_to(self, stage):
        if self._stage < UNSAVED <= stage:
            self._save_gate.shut()
            self._visitor.post(f"{self.cid}/replies", json=self._body).raise_for_status()
            if "text" in self._body:  # a regenerate has no question to save
                eventually(self._save_gate.is_reached)
        if self._stage < SAVED <= stage:
            self._save_gate.open()
            eventually(lambda: self._script.requests)
        if self._stage < COMMITTED <= stage:
            self._script.may_go_on.set()
            sidebar = self._visitor.index.replace("conversations", "sidebar")
            eventually(lambda: not self._visitor.get(sidebar).json()["conversations"][0]["busy"])
        self._stage = max(self._stage, stage)

    def could_show(self, texts):
        """The old branch, or the new one as far as it has got, and never a mixture."""
        begun = self.after[: len(texts)]
        is_begun = len(begun) == len(texts) and all(map(str.startswith, begun, texts))
        return texts in (self.before, [*self.after[:-2], ""]) or is_begun


@pytest.mark.parametrize("worker", ["site", "second_worker"])
@pytest.mark.parametrize("action", ["send", "edit", "regenerate"])
def test_a_page_that_loads_at_any_moment_shows_each_message_once(
    request, context, site, script, action, worker
):
    url = request.getfixturevalue(worker).url
    save_gate, transcript_gate = Gate(site.folder, "save"), Gate(site.folder, "transcript")
    request.addfinalizer(save_gate.open)
    request.addfinalizer(transcript_gate.open)
    context.add_init_script(WATCH)
    tab, held = Tab(context), []

    with Visitor(site) as visitor:
        visitor.get(visitor.index)
        context.add_cookies(
            [{"name": n, "value": v, "url": url} for n, v in visitor.cookies.items()]
        )
        for moment in MOMENTS:
            at_follow, at_transcript, at_events = moment
            reply = SteppedReply(visitor, script, save_gate, action)
            held.clear()
            tab.page.route("**/events?*", lambda route: held.append(route), times=1)

            reply.advance_to(at_follow)
            transcript_gate.shut()
            tab.page.goto(f"{url}/?{reply.cid}#{reply.cid}")  # the query makes it a fresh load
            tab.until(transcript_gate.is_reached)
            reply.advance_to(at_transcript)
            transcript_gate.open()
            tab.until(lambda: held)
            reply.advance_to(at_events)
            held[0].continue_()

            if at_events < COMMITTED:
                is_asking = at_events == UNSAVED and action != "regenerate"
                tab.shows(*reply.after[:-1], "" if is_asking else "You said: ")
            reply.advance_to(COMMITTED)
            tab.shows_idle()
            tab.shows(*reply.after)
            expect(tab.page.locator(".place")).to_have_text([] if action == "send" else ["2 of 2"])
            strange = [
                state for state in tab.page.evaluate("states") if not reply.could_show(state)
            ]
            assert strange == [], moment
            assert len(script.requests) == 1
