"""Things that wait for a time on the host's clock."""

import heapq
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Generic, TypeVar

from ferrite.contracts.clock import Clock, Timer

T = TypeVar("T")


class Timetable(Generic[T]):
    """Hands over each item when it is due: by time, and then in the order of adding.

    A timer for each item would not do, since event loops fire close timers in any order.
    """

    def __init__(self, clock: Clock, on_due: Callable[[T], None]) -> None:
        self._clock = clock
        self._on_due = on_due
        self._entries: list[tuple[float, int, T]] = []
        self._order = itertools.count()
        self._timer: Timer | None = None

    def __iter__(self) -> Iterator[T]:
        return (item for _, _, item in self._entries)

    def add(self, when: float, item: T) -> None:
        entry = when, next(self._order), item
        heapq.heappush(self._entries, entry)
        if self._entries[0] is entry:
            self.arm()

    def drain(self) -> list[T]:
        items = list(self)
        self._entries.clear()
        self.arm()
        return items

    def arm(self) -> None:
        """Set the timer for the earliest item, on the running loop."""
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if self._entries:
            when = self._entries[0][0]
            self._timer = self._clock.call_at(when, partial(self._fire, when))

    def catch_up(self, now: float) -> None:
        """Hand over what is due already. A busy loop fires its timers late."""
        if self._entries and self._entries[0][0] <= now:
            self._fire(now)

    def _fire(self, when: float) -> None:
        # A manual clock rounds, and is always right. A loop's timer may be a little early.
        now = max(when, self._clock.time()) if self._clock.manual else self._clock.time()
        while self._entries and self._entries[0][0] <= now:
            self._on_due(heapq.heappop(self._entries)[2])
        self.arm()
