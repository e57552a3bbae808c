"""Gauges of waiting work. A collector calls from its own thread, so the store is read ahead."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from functools import partial
from weakref import WeakSet

from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation

from ferrite.contracts.lifetime import Health, Part
from ferrite.dispatch.dispatcher import Dispatcher
from ferrite.dispatch.lanes import cancel, spawn
from ferrite.durability.runtime import Durability
from ferrite.features.tracing import names
from ferrite.features.tracing.telemetry import Telemetry

#: Seconds between readings of the store.
INTERVAL = 10.0

# A meter keeps only the first callback given for a name, so that one answers for every host.
_HOSTS: "WeakSet[Backlog]" = WeakSet()


class Backlog(Part):
    def __init__(
        self, telemetry: Telemetry, dispatcher: Dispatcher, durability: Durability | None
    ) -> None:
        self.meters = meters = telemetry.meters
        self.local = dispatcher.local
        self.store = "" if durability is None else repr(durability.store).strip("<>")
        #: None while the store does not answer: a stale figure would hide that.
        self.reading: Health | None = None
        self._durability = durability
        self._tasks: list[asyncio.Task[None]] = []
        _HOSTS.add(self)
        gauge = telemetry.meter.create_observable_gauge
        gauge(names.BACKLOG, [partial(_counts, meters)], "{delivery}", "Due and not finished")
        gauge(names.OLDEST_AGE, [partial(_ages, meters)], "s", "How long the oldest has been due")

    async def start(self, consume: bool) -> None:
        if self._durability is not None:
            self._tasks.append(spawn(self._read(self._durability)))

    async def close(self) -> None:
        await cancel(self._tasks)
        self.reading = None

    async def _read(self, durability: Durability) -> None:
        due, clock = asyncio.Event(), durability.clock
        while True:
            due.clear()
            timer = clock.call_at(clock.time() + INTERVAL, due.set)
            try:
                health = Health()
                await durability.report(health)
                self.reading = health if health.checks["store"].ok else None
                await due.wait()
            finally:
                timer.cancel()


def _hosts(meters: MeterProvider | None) -> list[Backlog]:
    return [each for each in _HOSTS.copy() if each.meters is meters]


def _readings(meters: MeterProvider | None) -> dict[str, Health]:
    return {host.store: found for host in _hosts(meters) if (found := host.reading) is not None}


def _counts(meters: MeterProvider | None, options: CallbackOptions) -> Iterator[Observation]:
    counts = Counter({store: reading.backlog for store, reading in _readings(meters).items()})
    counts["memory"] = sum(host.local.active for host in _hosts(meters))
    for store, count in counts.items():
        yield Observation(count, {names.STORE: store})


def _ages(meters: MeterProvider | None, options: CallbackOptions) -> Iterator[Observation]:
    for store, reading in _readings(meters).items():
        age = reading.oldest_due_age
        yield Observation(age.total_seconds() if age else 0.0, {names.STORE: store})
