"""The order in which waiting calls go to the database.

This tests the private module `actors.stores._durable.queue`.
"""

from concurrent.futures import Future

from actors.stores._durable.queue import Call, Queue


def add(queue, owner, item, cost=1, since=0):
    call = Call(item, cost, Future(), since)
    queue.add(owner, call)
    return call


def items(calls):
    return [call.item for call in calls]


def test_owners_take_turns_and_each_keeps_its_own_order():
    queue = Queue()
    for number in range(1000):
        add(queue.finishing, "flood", number)
    add(queue.finishing, "ann", "first")
    add(queue.finishing, "ann", "second")
    assert items(queue.take(5)) == [0, "first", 1, "second", 2]


def test_commits_and_claims_share_a_batch_equally():
    queue = Queue()
    for _ in range(100):
        add(queue.starting, "ann", "claim")
        add(queue.finishing, "ann", "commit")
    assert items(queue.take(8)) == ["commit"] * 4 + ["claim"] * 4


def test_a_long_line_of_commits_goes_first_but_leaves_a_quarter_of_a_batch_for_claims():
    queue = Queue()
    for _ in range(3000):
        add(queue.starting, "ann", "claim")
        add(queue.finishing, "ann", "commit")
    assert items(queue.take(8)) == ["commit"] * 6 + ["claim"] * 2


def test_starting_and_finishing_calls_may_each_have_the_room_that_the_other_does_not_need():
    queue = Queue()
    add(queue.finishing, "ann", "commit")
    for _ in range(100):
        add(queue.starting, "ann", "claim")
    assert items(queue.take(8)) == ["commit"] + ["claim"] * 7


def test_a_batch_is_bounded_by_what_its_calls_carry():
    queue = Queue()
    for number in range(10):
        add(queue.finishing, number, number, cost=20)
    assert items(queue.take(32)) == [0, 1]


def test_a_call_that_was_withdrawn_or_cancelled_is_not_taken_and_costs_nothing():
    queue = Queue()
    withdrawn, cancelled, kept = (add(queue.starting, "ann", n) for n in range(3))
    assert withdrawn.withdraw()
    cancelled.waiter.cancel()
    assert queue.take(1) == [kept]
    assert not queue and not kept.withdraw()


def test_one_owners_flood_of_calls_delays_that_owner_and_hardly_any_other():
    queue = Queue()
    for number in range(1000):
        add(queue.finishing, "flood", number)
    assert [queue.cost_ahead_of(owner) for owner in ("flood", "ann", None)] == [1000, 1, 1000]


def test_only_calls_that_have_waited_their_time_are_given_up():
    queue = Queue()
    for since in range(4):
        add(queue.starting, since % 2, since, since=since)
    assert sorted(call.since for call in queue.take_older(1)) == [0, 1]
    assert sorted(items(queue.take(10))) == [2, 3]
