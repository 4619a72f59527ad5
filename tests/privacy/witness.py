"""Collects all that the library says about its work, so that a test can search it for a marker."""

import logging

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from actors.integrations.opentelemetry import instrument
from tests.support import everything_in, roomy

MARKER = "MARKER-7f3a"  # in every message, owner, name, key and piece of metadata


class Witness:
    def __init__(self, caplog, capfd):
        caplog.set_level(logging.DEBUG)
        self._caplog, self._capfd, self._shown = caplog, capfd, []
        self._spans, self._metrics = InMemorySpanExporter(), InMemoryMetricReader()
        self._tracers = TracerProvider(shutdown_on_exit=False)
        self._tracers.add_span_processor(SimpleSpanProcessor(self._spans))
        self._meters = MeterProvider([self._metrics], shutdown_on_exit=False)

    def worker(self, store=None, **settings):
        chats = roomy(store, **settings)
        instrument(chats, tracer_provider=self._tracers, meter_provider=self._meters)
        return chats

    def see(self, value, source=""):
        """Note an error or a result, as an error tracker or a debugging `print` would."""
        text = everything_in(value) if isinstance(value, BaseException) else f"{value!r} {value}"
        self._shown += [f"{source}: {line}" for line in text.splitlines()]

    def has_logged(self, event):
        return f"event='{event}'" in self._caplog.text

    def read_metrics(self):
        """Gauges report only while their supervisor lives."""
        if metrics := self._metrics.get_metrics_data():
            self._shown += metrics.to_json().splitlines()

    def lines(self):
        self.read_metrics()
        self._shown += "".join(self._capfd.readouterr()).splitlines()
        spans = [span.to_json(indent=None) for span in self._spans.get_finished_spans()]
        return [*self._shown, *self._caplog.text.splitlines(), *spans]

    def leaks(self):
        return [line[:300] for line in self.lines() if MARKER.lower() in line.lower()]
