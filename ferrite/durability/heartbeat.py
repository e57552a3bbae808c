"""A host's heartbeat: records that say it is alive and what it has done, and that soon expire."""

import asyncio
import json
import os
import secrets
import socket
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ferrite.contracts.errors import StoreError
from ferrite.contracts.lifetime import Part
from ferrite.dispatch.lanes import cancel, spawn
from ferrite.durability.depths import measure
from ferrite.durability.jobs import Consumer
from ferrite.durability.queries import load_queries
from ferrite.durability.worker import Worker

SQL = load_queries(__name__, "sql/heartbeat.sql")

#: The kinds of record: one for each host, one for each host and busy minute, one for each minute.
HOSTS, THROUGHPUT, BACKLOGS = "ferrite.hosts", "ferrite.throughput", "ferrite.backlogs"
#: Seconds between beats, from a host's last beat until it counts as gone, and of history.
INTERVAL, LIFE, HISTORY = 5.0, 20.0, 3600.0


def minute_of(time: float) -> str:
    """The start of a record's id, which sorts by time."""
    return f"{int(time // 60):010d}"


class Heartbeat(Part):
    def __init__(self, worker: Worker, serves: Callable[[Consumer], bool]) -> None:
        self._serves = serves
        self._worker = worker
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self, consume: bool) -> None:
        self._id, self._consume = secrets.token_hex(4), consume
        self._started_at = self._worker.clock.time()
        self._minute = self._sampled = minute_of(self._started_at)
        self._at_start = self._at_minute = self._at_beat = self._totals()
        self._tasks.append(spawn(self._keep_beating()))

    async def close(self) -> None:
        if self._tasks:
            await cancel(self._tasks)
            with suppress(StoreError, TimeoutError):
                async with asyncio.timeout(0.5):  # If this fails, the record expires by itself.
                    await self.beat(life=0)

    async def _keep_beating(self) -> None:
        while True:
            with suppress(StoreError):  # The worker and `health` report a failing store.
                await self.beat()
                await self.sample_backlog()
            await asyncio.sleep(INTERVAL)

    def _totals(self) -> dict[str, Counter[str]]:
        totals: dict[str, Counter[str]] = {"handled": Counter(), "failed": Counter()}
        for consumer in set(self._worker.consumers.values()):
            totals["handled"][consumer.lane.queue.name] += consumer.handled
            totals["failed"][consumer.lane.queue.name] += consumer.failed
        return totals

    async def beat(self, life: float = LIFE) -> None:
        worker, now, totals = self._worker, self._worker.clock.time(), self._totals()
        if minute_of(now) != self._minute:
            self._minute, self._at_minute = minute_of(now), self._at_beat
        self._at_beat = totals
        consumers = {a: c for a, c in worker.consumers.items() if self._consume and self._serves(c)}
        host = {
            "name": socket.gethostname(),
            "pid": os.getpid(),
            "started_at": self._started_at,
            "addresses": sorted(consumers),
            "queues": sorted({each.lane.queue.name for each in consumers.values()}),
            "running": Counter(job.consumer.lane.queue.name for job in worker.held),
            **{name: totals[name] - self._at_start[name] for name in totals},
        }
        rows = [_row(HOSTS, self._id, host, now, life)]
        counts = {name: totals[name] - self._at_minute[name] for name in totals}
        if any(counts.values()):
            rows.append(_row(THROUGHPUT, f"{self._minute} {self._id}", counts, now, HISTORY))
        await worker.store.execute_many(SQL.put, rows)

    async def sample_backlog(self) -> None:
        """Count the queues once a minute, on whichever host comes first."""
        store, now = self._worker.store, self._worker.clock.time()
        if minute_of(now) != self._sampled:
            minute = self._sampled = minute_of(now)
            if await store.execute(SQL.put_first, *_row(BACKLOGS, minute, None, now, HISTORY)):
                depths, _ = await measure(store, now)
                backlogs = {queue: depth.backlog for queue, depth in depths.items()}
                await store.execute(SQL.put, *_row(BACKLOGS, minute, backlogs, now, HISTORY))


def _row(kind: str, id: str, value: object, now: float, life: float) -> tuple[Any, ...]:
    return kind, id, json.dumps(value).encode(), now, now + life
