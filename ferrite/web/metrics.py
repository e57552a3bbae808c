"""`/metrics`: the whole application's figures, whichever replica is asked."""

from collections.abc import Iterator
from dataclasses import dataclass

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from ferrite.admin import Admin, Status

#: Each gauge's name, field of `QueueInfo`, and help.
_GAUGES = (
    ("backlog", "backlog", "Deliveries that are due and not finished."),
    ("oldest_age_seconds", "oldest_age", "How long the first of the backlog has been due."),
    ("running", "running", "Deliveries that a host has claimed."),
    ("behind_keys", "behind_keys", "Deliveries that wait for an earlier one with their key."),
    ("limited", "limited", "Deliveries that wait for a rate or concurrency limit."),
    ("unserved", "unserved", "Ready deliveries that no live host can handle."),
    ("retrying", "retrying", "Deliveries between attempts."),
    ("scheduled", "scheduled", "Deliveries that are delayed, put off or asleep."),
    ("dead_letters", "dead_letters", "Deliveries that failed for good."),
    ("hosts", "hosts", "Live hosts that consume the queue."),
    ("paused", "paused", "1 while the queue is paused."),
)
_COUNTERS = (("handled", "Deliveries that a host completed."), ("failed", "Attempts that failed."))


@dataclass
class _Collector:
    status: Status

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("ferrite_hosts", "Live hosts.", len(self.status.hosts))
        for name, field, text in _GAUGES:
            gauge = GaugeMetricFamily(f"ferrite_queue_{name}", text, labels=["queue"])
            for queue in self.status.queues:
                gauge.add_metric([queue.name], getattr(queue, field) or 0)
            yield gauge
        for name, text in _COUNTERS:
            counter = CounterMetricFamily(f"ferrite_{name}", text, labels=["queue", "host"])
            for host in self.status.hosts:
                # Zeros too, or `rate` would miss a series' first rise.
                for each in host.queues:
                    counter.add_metric([each, host.id], getattr(host, name).get(each, 0))
            yield counter


def add_routes(router: APIRouter, admin: Admin) -> None:
    @router.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """In Prometheus's text format."""
        text = generate_latest(_Collector(await admin.status()))
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
