"""A clock that moves only when a test moves it."""

import asyncio
import heapq
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from ferrite.contracts.clock import Clock, Duration, Timer, seconds, timestamp


@dataclass(order=True)
class _ManualTimer:
    micros: int
    order: int
    callback: Callable[[], object] | None = field(compare=False)

    def cancel(self) -> None:
        self.callback = None


class ManualClock(Clock):
    """Drives delays, retry waits and expiry. Handler timeouts and leases keep to the real time."""

    manual = True

    def __init__(self, start: datetime | None = None) -> None:
        start = start or datetime.now(UTC).replace(microsecond=0)
        # Whole microseconds, so that ten steps of 0.1 s come to exactly one second.
        self._micros = round(timestamp(start, "start") * 1e6)
        self._timers: list[_ManualTimer] = []
        self._order = itertools.count()

    def time(self) -> float:
        return self._micros / 1e6

    def call_at(self, when: float, callback: Callable[[], object]) -> Timer:
        timer = _ManualTimer(round(when * 1e6), next(self._order), callback)
        heapq.heappush(self._timers, timer)
        if timer.micros <= self._micros:
            asyncio.get_running_loop().call_soon(self._fire)
        return timer

    async def advance(self, duration: Duration) -> None:
        """Jump ahead, making due all that falls in between. `wait_until_settled` then runs it."""
        step = round(seconds(duration, "duration") * 1e6)
        await asyncio.sleep(0)  # Work that is about to set a timer does so at the old time.
        self._micros += step
        self._fire()
        await asyncio.sleep(0)

    def _fire(self) -> None:
        while self._timers and self._timers[0].micros <= self._micros:
            if callback := heapq.heappop(self._timers).callback:
                callback()
