"""Spans and metrics, as the real SDK exports them."""

import gc
import shutil
import sqlite3
import subprocess
import sys
import weakref
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

import anyio
import pytest
from opentelemetry import trace
from opentelemetry.sdk.metrics import ExemplarFilter, Histogram, MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.metrics.view import ExplicitBucketHistogramAggregation
from opentelemetry.sdk.trace import SynchronousMultiSpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from actors import (
    AlreadyCommitted,
    ConversationBusy,
    ConversationUnavailable,
    StoreError,
    TurnAborted,
)
from actors.integrations.opentelemetry import instrument
from tests.inbox.support import Bot, Log, after_run, becomes, fail, posted
from tests.support import A, Call, U, roomy, stalled, texts, until
from tests.support.examples import ROOT
from tests.support.faults import refuse_commits

OUTCOME = "actors.turn.outcome"


class Telemetry:
    def __init__(self, **meter_options):
        self.exporter, self.reader = InMemorySpanExporter(), InMemoryMetricReader()
        self.processor = SynchronousMultiSpanProcessor()
        self.tracers = TracerProvider(shutdown_on_exit=False, active_span_processor=self.processor)
        self.tracers.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.meters = MeterProvider([self.reader], shutdown_on_exit=False, **meter_options)
        self.span = self.tracers.get_tracer("test").start_as_current_span

    def watch(self, chats):
        instrument(chats, tracer_provider=self.tracers, meter_provider=self.meters)
        return chats

    def spans(self, name=None):
        return [span for span in self.exporter.get_finished_spans() if name in (None, span.name)]

    def one(self, name):
        [span] = self.spans(name)
        return span

    def parents(self):
        names = {span.context.span_id: span.name for span in self.spans()}
        return {span.name: span.parent and names[span.parent.span_id] for span in self.spans()}

    def endings(self):
        """Each turn's outcome, with its error's type if it counts as an error."""
        found = []
        for span in self.spans("actors.turn"):
            error = span.attributes.get("error.type")
            assert (span.status.status_code is StatusCode.ERROR) == (error is not None)
            found.append((span.attributes[OUTCOME], error))
        return found

    def metrics(self):
        [resource] = self.reader.get_metrics_data().resource_metrics
        return {m.name: m.data.data_points for s in resource.scope_metrics for m in s.metrics}

    def point(self, name):
        [point] = self.metrics()[name]
        return point

    def counts(self, name, by):
        return {point.attributes[by]: point.value for point in self.metrics()[name]}


@pytest.fixture
def otel():
    return Telemetry()


@pytest.fixture
async def chats(otel, clock):
    async with otel.watch(roomy(clock=clock)) as supervisor:
        yield supervisor


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


async def test_a_turn_is_under_its_caller_and_over_its_wait_body_save_and_commit(otel, store):
    async with roomy(store) as chats:
        cid = await otel.watch(chats).create("ann")
        with otel.span("request"):
            async with chats.turn("ann", cid) as turn:
                assert [span.name for span in otel.spans()] == ["actors.wait"]
                with otel.span("model"):
                    turn.add(U("q"))
                await turn.save()
            with otel.span("afterwards"):
                pass
    assert list(otel.parents().items()) == [
        ("actors.wait", "actors.turn"),
        ("model", "actors.turn"),
        ("actors.save", "actors.turn"),
        ("actors.commit", "actors.turn"),
        ("actors.turn", "request"),
        ("afterwards", "request"),
        ("request", None),
    ]
    for name in "actors.turn", "actors.wait", "actors.save", "actors.commit":
        assert otel.one(name).attributes["gen_ai.conversation.id"] == cid
    assert otel.point("actors.turn.duration").count == 1
    assert otel.point("actors.turn.wait.duration").count == 1
    assert otel.point("actors.turn.commit.duration").count == 2


async def test_the_spans_of_an_action_nest_and_a_failure_restores_the_callers(otel, chats, cid):
    async def action(turn):
        with otel.span("model"):
            raise LookupError

    with otel.span("request") as request:
        with pytest.raises(LookupError):
            await chats.run("ann", cid, action)
        assert trace.get_current_span() is request
    assert otel.parents()["model"] == "actors.turn"
    assert otel.endings() == [("rolled_back", "LookupError")]


async def test_a_turn_in_a_generator_does_not_lend_its_span_to_the_consumer(otel, chats, cid):
    async def chunks():
        async with chats.turn("ann", cid):
            yield "a"

    with otel.span("request") as request:
        async for _ in chunks():
            assert trace.get_current_span() is request
    assert otel.parents()["actors.turn"] == "request"


@pytest.mark.parametrize("how", ["on a stack", "by hand"])
async def test_a_turn_left_in_another_task_leaves_no_span_current(otel, chats, cid, how, caplog):
    async with chats.turn("ann", cid):  # an earlier `async with` must not be taken for this entry
        stack = AsyncExitStack()
    if how == "on a stack":
        await stack.enter_async_context(chats.turn("ann", cid))
    else:
        await stack.push_async_exit(chats.turn("ann", cid)).__aenter__()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(stack.aclose)
    assert trace.get_current_span() is trace.INVALID_SPAN
    assert otel.endings() == [("committed", None)] * 2
    assert caplog.records == []


async def test_a_reply_has_its_own_trace_and_links_to_its_request(otel, chats, cid):
    async def answer(turn):
        with otel.span("model"):
            await request_over.wait()
        yield "a"

    request_over = anyio.Event()
    with otel.span("request"):
        await chats.start("ann", cid, answer)
    request_over.set()
    await until(otel.endings)
    turn = otel.one("actors.turn")
    assert (turn.parent, turn.attributes["actors.turn.kind"]) == (None, "reply")
    assert [link.context for link in turn.links] == [otel.one("request").context]
    assert otel.parents()["model"] == "actors.turn"


async def test_a_handler_is_not_filed_under_the_span_of_the_start_up(otel):
    with otel.span("start-up"):
        async with otel.watch(roomy(on_post=Bot().coroutine, post_delay=0)) as chats:
            await posted(chats, "one")
            await until(otel.endings)
    turn = otel.one("actors.turn")
    assert (turn.parent, turn.links, turn.attributes["actors.turn.kind"]) == (None, (), "inbox")


async def test_revoked_turns_have_the_outcomes_that_stats_gives_them(otel, chats, cid, clock):
    with pytest.raises(TurnAborted):
        async with chats.turn("ann", cid):
            await chats.stop("ann", cid)
    with pytest.raises(TurnAborted):
        async with chats.turn("ann", cid, timeout=1):
            clock.advance(1)
    with anyio.CancelScope() as scope:
        async with chats.turn("ann", cid):
            scope.cancel()
            await anyio.sleep_forever()
    with pytest.raises(ConversationUnavailable):
        async with chats.turn("ann", cid):
            await chats.delete("ann", cid)
    assert otel.endings() == [
        ("stopped", None),
        ("timeout", "TurnAborted"),
        ("rolled_back", None),
        ("unavailable", "ConversationUnavailable"),
    ]
    counted = {outcome: count for outcome, count in chats.stats().turns.items() if count}
    assert otel.counts("actors.turns", OUTCOME) == counted


async def test_turns_that_never_begin_are_counted_and_their_spans_end(otel, chats, cid):
    await chats.add("ann", cid, U("q"), key="used")
    with pytest.raises(AlreadyCommitted):
        await chats.turn("ann", cid, key="used").__aenter__()
    async with anyio.create_task_group() as tasks:
        first = await stalled(tasks, chats, cid)
        with pytest.raises(ConversationBusy):
            await chats.turn("ann", cid, if_busy="reject").__aenter__()
        second = Call(tasks, chats.turn("ann", cid).__aenter__)
        await until(lambda: chats.stats().waiting)
        second.scope.cancel()
        await second.outcome()
        assert otel.endings() == [
            ("refused", None),
            ("refused", "ConversationBusy"),
            ("cancelled", None),
        ]
        errors = {point.attributes.get("error.type") for point in otel.metrics()["actors.turns"]}
        assert errors == {"AlreadyCommitted", "ConversationBusy", None}
        assert len(otel.spans("actors.wait")) == 4
        first.resume()


async def test_a_retry_that_makes_way_for_its_original_is_no_error(otel, chats, cid):
    async with anyio.create_task_group() as tasks:
        original = await stalled(tasks, chats, cid, key="k")
        Call(tasks, lambda: chats.start("ann", cid, Bot().generator, key="k"))
        await until(otel.endings)
        assert otel.endings()[0] == ("skipped", None)
        original.resume()
    assert all(span.status.is_ok for span in otel.spans())


async def test_a_failed_save_and_a_failed_commit_are_marked(otel, chats, cid, monkeypatch):
    refuse_commits(monkeypatch, "down")
    with pytest.raises(StoreError):
        async with chats.turn("ann", cid) as turn:
            turn.add(U("q"))
            with pytest.raises(StoreError):
                await turn.save()
    assert otel.endings() == [("failed", "StoreError")]
    for name in "actors.save", "actors.commit":
        assert otel.one(name).attributes["error.type"] == "StoreError"


async def test_a_caller_that_is_cancelled_in_a_save_or_a_commit_ends_its_spans(otel, chats, cid):
    with anyio.CancelScope() as scope:
        async with chats.turn("ann", cid) as turn:
            scope.cancel()
            with suppress(anyio.get_cancelled_exc_class()):
                await turn.save()
    assert set(otel.parents()) == {"actors.wait", "actors.save", "actors.commit", "actors.turn"}
    assert all(span.status.is_ok for span in otel.spans())


async def test_the_gauges_cover_every_supervisor_of_their_provider(otel, chats, cid, monkeypatch):
    async def gauges():  # from a thread, as a periodic reader does
        metrics = await anyio.to_thread.run_sync(otel.metrics)
        names = "actors.turns.open", "actors.requests.waiting", "actors.store.backlog"
        return [point.value for name in names for point in metrics[name]]

    async with (
        otel.watch(roomy()) as second,
        Telemetry().watch(roomy()) as unrelated,
        anyio.create_task_group() as tasks,
    ):
        assert await gauges() == [0, 0, 0]
        await stalled(tasks, chats, cid)
        for other in second, unrelated:
            await stalled(tasks, other, await other.create("ann"))
        Call(tasks, chats.get, "ann", cid)
        await until(lambda: chats.stats().waiting)
        behind = replace(second.stats(), backlog=1.5)
        monkeypatch.setattr(second, "stats", lambda: behind)
        assert await gauges() == [2, 1, 1.5]
        tasks.cancel_scope.cancel()


def test_a_provider_keeps_no_supervisor_alive(otel):
    chats = weakref.ref(otel.watch(roomy()))
    gc.collect()
    assert chats() is None


@pytest.mark.thorough
async def test_posts_are_counted_by_outcome(otel, chats, cid):
    for _ in range(2):
        await chats.post("ann", cid, U("q"), key="k")
    with pytest.raises(ConversationBusy):
        while True:
            await chats.post("ann", cid, U("q"))
    expected = {"posted": len(await chats.inbox("ann", cid)), "repeated": 1, "full": 1}
    assert otel.counts("actors.inbox.posts", "actors.post.outcome") == expected


async def test_a_posts_delay_counts_once_and_giving_it_up_is_counted(otel, clock):
    bot = Bot(fail, fail, fail)
    settings = {"clock": clock, "logger": Log(), "post_retries": [1, 5]}
    async with otel.watch(roomy(on_post=bot.coroutine, **settings)) as chats:
        cid = await posted(chats, "one", "two")
        for run in 1, 2, 3:
            clock.advance(7)
            await after_run(chats, cid, bot, run)
        await becomes(chats, cid, "one two")
    delay = otel.point("actors.inbox.delay")
    assert (delay.count, round(delay.sum)) == (2, 14)  # by the manual clock
    assert otel.point("actors.inbox.unanswered").value == 2


async def test_no_text_owner_name_key_or_exception_message_is_recorded(otel, monkeypatch):
    async def act(turn):
        turn.add(U("SECRET question"))
        turn.metadata["SECRET"] = "SECRET"
        await turn.save()
        raise ValueError("SECRET failure")

    async def answer(turn):
        yield "SECRET answer"
        await act(turn)

    async with otel.watch(roomy(on_post=act, post_delay=0, logger=Log())) as chats:
        cid = await chats.get_or_create("SECRET owner", "SECRET name")
        with pytest.raises(ValueError):
            await chats.run("SECRET owner", cid, act, key="SECRET key", keep_partial=True)
        with pytest.raises(ConversationUnavailable):
            await chats.run("SECRET owner", "SECRET in place of an id", act)
        await chats.start("SECRET owner", cid, answer, key="SECRET reply")
        await chats.post("SECRET owner", cid, U("SECRET post"), key="SECRET")
        await until(lambda: len(otel.endings()) >= 4)
        refuse_commits(monkeypatch, "SECRET path")
        with pytest.raises(StoreError):
            await chats.run("SECRET owner", cid, act, keep_partial=True)
    spans = "".join(span.to_json() for span in otel.spans())
    metrics = otel.reader.get_metrics_data().to_json()
    assert all(word in spans for word in (cid, "ValueError", "StoreError", "reply", "inbox"))
    assert "actors.inbox.delay" in metrics and cid not in metrics
    assert "secret" not in (spans + metrics).lower()
    assert [event for span in otel.spans() for event in span.events] == []


def broken(*_, **__):
    raise OSError("SECRET")


class BrokenFilter(ExemplarFilter):
    should_sample = broken


@pytest.mark.parametrize("part", ["on_start", "on_end", "export", "sampler", "metrics"])
async def test_broken_telemetry_fails_no_turn_and_is_logged_once(part, monkeypatch):
    otel = Telemetry(exemplar_filter=BrokenFilter() if part == "metrics" else None)
    if part == "export":
        monkeypatch.setattr(otel.exporter, "export", broken)
    elif part == "sampler":
        monkeypatch.setattr(otel.tracers.sampler, "should_sample", broken)
    elif part != "metrics":
        monkeypatch.setattr(otel.processor, part, broken)

    log = Log()
    async with otel.watch(roomy(logger=log, on_post=Bot().generator, post_delay=0)) as chats:
        cid = await posted(chats, "one")
        await becomes(chats, cid, "one ok")
        async with chats.turn("ann", cid) as turn:
            turn.add(U("q"))
            await turn.save()
            turn.add(A("a"))
        assert texts(await chats.get("ann", cid)) == ["one", "ok", "q", "a"]
    assert trace.get_current_span() is trace.INVALID_SPAN
    if part != "export":  # the SDK catches that itself
        logged = [(event, fields["error"]) for event, fields in log.errors]
        assert logged == [("telemetry_failed", "OSError")]
    if part != "metrics":
        assert otel.counts("actors.turns", "actors.turn.kind") == {"inbox": 1, "turn": 1}
    else:
        assert set(otel.parents()) == {"actors.wait", "actors.save", "actors.commit", "actors.turn"}


async def test_a_turn_is_recorded_once_after_instrumenting_twice_and_after_a_restart(otel):
    chats = otel.watch(otel.watch(roomy()))
    for _ in range(2):
        async with chats, chats.turn("ann", await chats.create("ann")):
            pass
    assert otel.endings() == [("committed", None)] * 2


@pytest.mark.thorough
def test_the_global_providers_may_be_set_afterwards():
    code = """
import anyio
from opentelemetry import metrics, trace
from tests.integrations.test_opentelemetry import Telemetry, instrument, roomy

async def main():
    otel, early, late = Telemetry(), roomy(), roomy()
    instrument(early)
    trace.set_tracer_provider(otel.tracers)
    metrics.set_meter_provider(otel.meters)
    instrument(late)
    async with early, early.turn("ann", await early.create("ann")):
        async with late, late.turn("ann", await late.create("ann")):
            print(otel.point("actors.turns.open").value)
    print(len(otel.endings()), otel.point("actors.turns").value)

anyio.run(main)
"""
    assert run_python(code) == ["2", "2", "2"]


def test_the_library_alone_does_not_import_opentelemetry():
    code = "import sys, actors; print('opentelemetry' in sys.modules)"
    assert run_python(code) == ["False"]


def test_the_manuals_example_of_telemetry_prints_its_spans():
    page = "docs/guides/telemetry.md"
    printed = run_python(f"from tests.support.examples import load; load({page!r})")
    assert printed == ["actors.wait", "model", "actors.commit", "actors.turn", "request"]


async def test_errors_of_one_name_are_told_apart_by_their_modules(otel, chats, cid):
    for error in shutil.Error, sqlite3.Error:
        with suppress(error):
            async with chats.turn("ann", cid):
                raise error
    assert otel.endings() == [("rolled_back", "shutil.Error"), ("rolled_back", "sqlite3.Error")]


async def test_durations_keep_their_buckets_under_the_otlp_exporters_preference(otel):
    preference = {Histogram: ExplicitBucketHistogramAggregation()}
    otel.reader = InMemoryMetricReader(preferred_aggregation=preference)
    otel.meters = MeterProvider([otel.reader], shutdown_on_exit=False)
    otel.meters.get_meter("app").create_histogram("app.size").record(1)
    async with otel.watch(roomy()) as chats, chats.turn("ann", await chats.create("ann")):
        pass
    for name in "actors.turn.duration", "actors.turn.wait.duration":
        assert otel.point(name).explicit_bounds[:2] == (0.001, 0.0025)
