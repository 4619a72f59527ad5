"""An error, a cut and a stop at every event of a stream, through each real SDK."""

import anyio
import pytest

from actors import ModelStreamError, TurnAborted
from tests.conftest import BACKENDS
from tests.relay.replies import relay, relay_events
from tests.support import U, everything_in, until
from tests.support.scripted import APIS, Answer, Call, Say, Search, Think, answers

PAGE = "https://example.com/oslo"
PIECES = (
    Think("Look it up."),
    Search("Oslo", PAGE),
    Say("It is in Norway.", cites=PAGE),
    Call("find", {"city": "Oslo"}),
    Call("pay", {"sum": 1000}),
)
CALLS = [("find", {"city": "Oslo"}), ("pay", {"sum": 1000})]
# When a response is closed early, the SDKs and httpx abandon generators, and trio warns of that.
pytestmark = pytest.mark.filterwarnings(
    "ignore:Async generator '(httpcore|httpx|openai|anthropic):ResourceWarning"
)


def events_of(format):
    """Up to the one that ends the answer. Chat's usage comes after that."""
    events = list(APIS[format].events(Answer(*PIECES)))
    return events[:-1] if format == "openai-chat" else events


def check_kept(relayed):
    assert "It is in Norway.".startswith(relayed.text)
    assert relayed.calls == CALLS[: len(relayed.calls)]
    assert not relayed.messages or relayed.messages[-1].metadata["interrupted"]
    assert relayed.messages == () or relayed.finish_reason is None


@pytest.mark.thorough
@pytest.mark.parametrize("fault", ["error", "end", "cut"])
async def test_a_fault_at_any_event_raises_and_keeps_what_was_whole(chats, scripted, sdk, fault):
    events = events_of(sdk.format)
    for after in range(len(events)):
        scripted.script(Answer(events=events, fault=fault, after=after))
        relayed = await relay(chats, sdk.stream)
        assert relayed.outcome == "failed", after
        assert fault != "end" or isinstance(relayed.error, ModelStreamError)
        check_kept(relayed)
    assert relayed.text == "It is in Norway."


@pytest.mark.thorough
@pytest.mark.parametrize("format", APIS)
async def test_a_stop_at_any_event_keeps_what_was_whole(chats, format):
    events, kept = events_of(format), []
    for after in range(len(events) + 1):
        relayed = await relay_events(chats, events[:after], stop=True)
        assert relayed.outcome == "stopped"
        check_kept(relayed)
        kept.append((len(relayed.text), len(relayed.calls)))
    assert kept == sorted(kept)
    assert {(0, 0), (8, 0), (16, 0), (16, 1), (16, 2)} == set(kept)
    assert "Look it up." in str(relayed.wires)
    assert relayed.messages[0].metadata["model"] == answers.MODEL


@pytest.mark.thorough
@pytest.mark.parametrize(
    "anyio_backend", ["asyncio", pytest.param("trio", marks=pytest.mark.thorough)]
)
async def test_a_stop_at_any_event_closes_the_connection(chats, scripted, sdk):
    async def stop(id):
        await until(lambda: scripted.stalled)
        await anyio.wait_all_tasks_blocked()
        await chats.stop("ann", id)

    events = events_of(sdk.format)
    for after in range(len(events)):
        scripted.script(Answer(events=events, fault="stall", after=after))
        relayed = await relay(chats, sdk.stream, meanwhile=stop)
        assert relayed.outcome == "stopped"
        check_kept(relayed)
        await until(lambda: not scripted.stalled)


@pytest.mark.thorough
@pytest.mark.parametrize("anyio_backend", BACKENDS)
@pytest.mark.parametrize("why", ["stop", "cancellation", "failure"])
async def test_leaving_between_two_events_closes_the_connection(chats, cid, scripted, sdk, why):
    """Here the SDK is not waiting for the socket, so no exception passes through it."""

    async def send(event):
        if isinstance(event, str) and why == "failure":
            raise LookupError
        if isinstance(event, str):
            scope.cancel() if why == "cancellation" else tasks.start_soon(chats.stop, "ann", cid)
            await anyio.sleep_forever()

    scripted.script(Answer("A long answer " * 10, fault="stall", after=10))
    raised = []
    async with anyio.create_task_group() as tasks:
        with anyio.CancelScope() as scope:
            try:
                async with chats.turn("ann", cid) as turn:
                    turn.add(U("A question"))
                    await turn.forward(turn.relay(sdk.stream(turn)), send)
            except (LookupError, TurnAborted) as error:
                raised.append(error)  # an error tracker may keep it, and with it every frame
    assert bool(raised) != scope.cancelled_caught
    await until(lambda: not scripted.stalled)


@pytest.mark.parametrize("sdk", ["openai-chat", "openai-responses", "anthropic"], indirect=True)
async def test_a_stream_that_is_refused_unread_is_closed(chats, cid, scripted, sdk):
    scripted.script(Answer("Hello", fault="stall", after=1))
    async with chats.turn("ann", cid) as turn:
        turn.add(U("A question"))
        stream = await sdk.stream(turn)
    with pytest.raises(RuntimeError):
        await turn.relay(stream)
    await until(lambda: not scripted.stalled)


@pytest.mark.parametrize("format", APIS)
async def test_an_error_event_is_named_by_its_code_and_never_quoted(chats, format):
    code = {"anthropic": "overloaded_error", "gemini": "UNAVAILABLE"}.get(format, "server_error")
    for before in [], events_of(format)[:3]:
        relayed = await relay_events(chats, [*before, APIS[format].ERROR])
        assert isinstance(relayed.error, ModelStreamError)
        assert code in str(relayed.error)
        assert answers.PRIVATE not in everything_in(relayed.error)


@pytest.mark.thorough
async def test_a_retry_after_a_cut_stores_only_the_second_answer(chats, cid, scripted, sdk):
    scripted.script(Answer("The first try " * 9, fault="end", after=8), Answer("The second"))
    async with chats.turn("ann", cid, keep_partial=True) as turn:
        turn.add(U("A question"))
        with pytest.raises(ModelStreamError):
            await turn.relay(sdk.stream(turn))
        await turn.relay(sdk.stream(turn))
    assert [message.text for message in await chats.get("ann", cid)] == ["A question", "The second"]
