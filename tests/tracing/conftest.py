import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.durability.conftest import database  # noqa: F401


class Sdk:
    def __init__(self):
        self._exporter, self._reader = InMemorySpanExporter(), InMemoryMetricReader()
        tracers = TracerProvider(shutdown_on_exit=False)
        tracers.add_span_processor(SimpleSpanProcessor(self._exporter))
        meters = MeterProvider([self._reader], shutdown_on_exit=False)
        self.providers = {"tracer_provider": tracers, "meter_provider": meters}
        self.span = tracers.get_tracer("test").start_as_current_span

    def spans(self, name=""):
        found = (each for each in self._exporter.get_finished_spans() if each.name.startswith(name))
        return sorted(found, key=lambda each: each.start_time)

    def tree(self, parent=None):
        """Each span's name, indented under its parent's."""
        lines = []
        for span in self.spans():
            if (span.parent and span.parent.span_id) == parent:
                lines += [span.name, *(f"  {line}" for line in self.tree(span.context.span_id))]
        return lines

    def points(self, name):
        [resource] = self._reader.get_metrics_data().resource_metrics
        metrics = (each for scope in resource.scope_metrics for each in scope.metrics)
        return [point for each in metrics if each.name == name for point in each.data.data_points]


@pytest.fixture
def sdk():
    return Sdk()
