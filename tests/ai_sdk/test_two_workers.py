"""All three real clients against the manual's one `answer`, on two workers and PostgreSQL."""

import json
from functools import partial

import pytest

from tests.ai_sdk.users import user_of

CLIENTS = [6, 7, "ag-ui"]
ASKED = "Looking.[approval-requested]"


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture
def load(client, node, name):
    def load(url):
        user = user_of(client, node, name, url)
        user.resume()
        return user

    return load


@pytest.fixture
def user(load, workers, model):
    user = load(workers[0].url)
    assert user.settled() == []
    return user


@pytest.fixture
def reload(load, workers):
    """On the other worker."""
    return partial(load, workers[1].url)


def contents(model):
    return [message["content"] for message in model.prompt()]


def refunds(name, *workers):
    return sum(w.output().count(f'ran refund {{"order": "{name}"}}') for w in workers)


def test_questions_are_answered_in_turn_and_a_reload_has_the_same_messages(user, reload, model):
    user.say("a")
    user.settled()
    user.say("b")
    expected = ["a", "Answer 1 ends.", "b", "Answer 2 ends."]
    assert user.settled() == expected
    assert contents(model) == expected[:3]
    again = reload()
    assert (again.settled(), again.messages) == (expected, user.messages)


@pytest.mark.thorough
def test_an_edit_and_a_regenerate_make_versions_that_can_be_switched_to(user, reload, model):
    user.say("a")
    user.settled()
    user.regenerate()
    assert user.settled() == reload().settled() == ["a", "Answer 2 ends."]
    user.edit_first("A")
    assert user.settled() == reload().settled() == ["A", "Answer 3 ends."]
    assert contents(model) == ["A"]

    user.switch(0, version=0)
    assert reload().settled() == ["a", "Answer 2 ends."]
    user.switch(1, version=0)
    again = reload()
    assert again.settled() == ["a", "Answer 1 ends."]
    again.say("b")
    again.settled()
    assert contents(model) == ["a", "Answer 1 ends.", "b"]


@pytest.mark.thorough
def test_a_stale_tab_is_answered_on_the_branch_that_it_shows(user, reload, model):
    user.say("a")
    user.settled()
    stale = reload()
    stale.settled()
    user.edit_first("A")
    user.settled()
    stale.say("b")
    assert stale.settled() == reload().settled() == ["a", "Answer 1 ends.", "b", "Answer 3 ends."]
    assert contents(model) == ["a", "Answer 1 ends.", "b"]


def test_a_stop_from_the_other_worker_keeps_the_text(client, node, name, workers, user, model):
    model.hold()
    user.say("a")
    user.until_it_shows("a", "Answer 1 ")
    other = user_of(client, node, name, workers[1].url)
    assert other.press_stop() is True
    other.resume()
    assert user.settled() == other.settled() == ["a", "Answer 1 "]
    assert user.messages == other.messages
    if client == "ag-ui":
        assert user.look()["outcome"] == {"type": "cancelled"}


def test_a_reload_in_mid_reply_follows_it_on_the_other_worker(user, reload, model):
    model.hold()
    user.say("a")
    user.until_it_shows("a", "Answer 1 ")
    again = reload()
    again.until_it_shows("a", "Answer 1 ")
    model.release()
    assert again.settled() == user.settled() == ["a", "Answer 1 ends."]
    assert (again.messages, len(model.requests)) == (user.messages, 1)


def test_an_approval_runs_the_tool_once_though_two_tabs_give_it(name, workers, user, reload, model):
    user.say(f"refund {name}")
    assert user.settled()[1] == ASKED
    other = reload()
    assert (other.settled()[1], refunds(name, *workers)) == (ASKED, 0)

    model.hold()
    for tab in (user, other):
        tab.decide(True)
        tab.until_it_shows(f"refund {name}", "Looking.[output-available]Answer 2 ")
    model.release()
    for tab in (user, other, reload()):
        assert tab.settled()[1] == "Looking.[output-available]Answer 2 ends."
    assert (refunds(name, *workers), len(model.requests)) == (1, 2)


def test_a_denial_runs_nothing_and_the_model_is_told_why(name, workers, user, reload, model):
    user.say(f"refund {name}")
    user.settled()
    user.decide(False, reason="Wrong order")
    assert user.settled()[1] == reload().settled()[1] == "Looking.[output-denied]Answer 2 ends."
    assert "Wrong order" in contents(model)[-1]
    assert refunds(name, *workers) == 0


def test_a_browsers_tool_gives_its_output_to_the_model(user, reload, model):
    user.say("locate me")
    user.run_the_browsers_tool()
    user.settled()
    again = reload()
    assert user.shown()[1] == again.settled()[1] == "Looking.[output-available]Answer 2 ends."
    assert json.loads(contents(model)[-1]) == {"city": "Oslo"}
    assert (again.look()["ran"], len(model.requests)) == ([], 2)


@pytest.mark.thorough
def test_an_approval_outlasts_a_reload_and_a_restart(node, name, start_worker, model):
    names = {client: f"{name}-{client}" for client in CLIENTS}
    with start_worker() as old:
        for client, chat in names.items():
            user = user_of(client, node, chat, old.url)
            user.say(f"refund {chat}")
            assert user.settled()[1] == ASKED
    with start_worker() as new:
        for client, chat in names.items():
            user = user_of(client, node, chat, new.url)
            user.resume()
            assert user.settled()[1] == ASKED
            user.decide(True)
            assert user.settled()[1].startswith("Looking.[output-available]Answer")
            assert refunds(chat, new) == 1


def test_the_guides_own_routes_serve_the_same_chat(client, node, name, workers, reload, model):
    user = user_of(client, node, name, f"{workers[0].url}/own")
    model.hold()
    user.say("a")
    user.until_it_shows("a", "Answer 1 ")
    assert user.press_stop() is True
    user.settled()
    user.resume()
    assert user.settled() == reload().settled() == ["a", "Answer 1 "]


def test_the_guides_source_outlasts_a_reload_and_its_progress_does_not(node, name, workers, model):
    user = user_of(7, node, name, f"{workers[0].url}/Show")
    user.say("a")
    user.settled()
    assert [part["type"] for part in user.messages[1]["parts"]] == [
        "source-url",
        "step-start",
        "text",
    ]
    assert user_of(7, node, name, workers[1].url).messages == user.messages
